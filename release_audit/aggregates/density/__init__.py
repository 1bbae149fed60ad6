"""Density under differential privacy. docs/privacy.md gives the accounting."""
