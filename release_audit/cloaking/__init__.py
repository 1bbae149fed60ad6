"""Rectangles in place of positions, the attack on them, and a query over them. docs/cloaking.md describes them."""

from release_audit.cloaking.api import Partition, adaptive_cloak, cloak, dense_areas, intersection_attack, query_errors

__all__ = ["Partition", "adaptive_cloak", "cloak", "dense_areas", "intersection_attack", "query_errors"]
