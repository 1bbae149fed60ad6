"""Visits at a release's precision, and as a table under pseudonyms."""
