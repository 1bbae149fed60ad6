"""Errors, keys, time, text and files: what every other part stands on."""
