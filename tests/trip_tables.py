"""Small tables of trips."""

from datetime import timedelta

import polars as pl

from tests.scenes import MONDAY

# A and B are neighbours, as are C and D.
STOPS = {"A": (48.850, 2.350), "B": (48.853, 2.352), "C": (48.900, 2.400), "D": (48.903, 2.402), "E": (48.700, 2.1)}
COLUMNS = ["rider_id", "start_time", "end_time", "start_lat", "start_lng", "end_lat", "end_lng"]
BY_TRIP = '[input]\nunit = "trip"\n'


def trips(rows):
    """From (rider, route as two letters, hours after 8 on Monday). Each takes ten minutes, and has its own second."""
    table = []
    for number, (rider, (origin, destination), hours) in enumerate(rows):
        start = MONDAY + timedelta(hours=hours, seconds=number % 3_599 + 1)
        table.append((f"r{rider}", start, start + timedelta(minutes=10), *STOPS[origin], *STOPS[destination]))
    return pl.DataFrame(table, COLUMNS, orient="row")


def crowds(*groups):
    """From (how many riders, their route, hours after 8 on Monday). Each rides once."""
    return trips((rider, *trip) for rider, trip in enumerate(trip for count, *trip in groups for _ in range(count)))
