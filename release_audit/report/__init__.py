"""The audit report: one self-contained HTML file for a steward to read and sign."""
