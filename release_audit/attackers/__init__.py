"""The attackers that the gate runs on a candidate."""
