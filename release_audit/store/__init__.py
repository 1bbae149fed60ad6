"""The home on disk: its extracts, sealed records, memory and ledger."""
