"""Exact smallest-crowd searches over integer items. Nothing here knows about places or times."""
