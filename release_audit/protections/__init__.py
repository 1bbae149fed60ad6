"""From validated visits to the candidate: the exact table that would be published."""
