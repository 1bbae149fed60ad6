"""Places: H3 cells, the user's own stops and zones, or rectangles."""

from release_audit.places.catalogue import Locations
from release_audit.places.cells import Cells, describe_cells
from release_audit.places.geography import EDGES, POSITION, Geography, checked_positions, distance_m, in_range, within
from release_audit.places.indexing import index_cells
from release_audit.places.lookup import look_up, number_among
from release_audit.places.rectangles import (
    Rectangles,
    as_places,
    as_published,
    centres,
    contains,
    has_rectangles,
    is_rectangle,
)

__all__ = [
    "EDGES",
    "POSITION",
    "Cells",
    "Geography",
    "Locations",
    "Rectangles",
    "as_places",
    "as_published",
    "centres",
    "checked_positions",
    "contains",
    "describe_cells",
    "distance_m",
    "has_rectangles",
    "in_range",
    "index_cells",
    "is_rectangle",
    "look_up",
    "number_among",
    "within",
]
