from datetime import timedelta

import h3
import numpy as np
import polars as pl
import pytest

from release_audit.forms.trajectories import TrajectorySettings
from release_audit.protections.utility import Yardstick, measure
from release_audit.traces.generalise import assign_places, generalise
from tests.scenes import MONDAY, PLACES, visits


def utility(table, kept=None, **form):
    validated = table.select(pl.col("uid").rank("dense").alias("person"), "datetime", "lat", "lng")
    release = TrajectorySettings(**form)
    placed, places = assign_places(validated, release.h3_resolution, None)
    candidate = generalise(placed, places, release)
    candidate = candidate.keep(np.array(kept, bool)) if kept else candidate
    return measure(Yardstick(validated, None).compare(candidate, placed["place"], places, release))


def test_an_untouched_release_costs_nothing():
    found = utility(visits((3, "ABC")), h3_resolution=15)
    assert (found.people_kept, found.visits_kept, found.moves_kept) == (1, 1, 1)
    assert found.areas_lost == 0
    assert found.displacement_m < 1


def test_a_worked_loss():
    found = utility(visits((1, "ABC"), (1, "AB"), (1, "D")), kept=[1, 1, 0, 1, 1, 0])
    assert (found.people_kept, found.visits_kept, found.moves_kept) == pytest.approx((2 / 3, 4 / 6, 2 / 3))
    assert (found.areas_lost, found.areas) == (2, 4)


def test_coarsening_displaces_and_rotation_cuts_moves():
    found = utility(
        visits((2, "AA"), start=MONDAY + timedelta(minutes=30), gap=timedelta(days=1)),
        h3_resolution=6,
        time_precision="day",
    )
    centre = h3.cell_to_latlng(h3.latlng_to_cell(*PLACES["A"], 6))
    assert found.displacement_m == pytest.approx(h3.great_circle_distance(PLACES["A"], centre, "m"), rel=1e-4)
    assert found.displacement_minutes == 8 * 60 + 30
    assert utility(visits((2, "AB"), gap=timedelta(days=1)), pseudonyms="per_day").moves_kept == 0
