"""Synthetic trips: a model of the period, fitted to a few small noisy tables. docs/privacy.md has the accounting."""
