"""From a file as people save it to validated visits."""
