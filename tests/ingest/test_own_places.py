"""Places that are the ids in the data, with no catalogue."""

import polars as pl
import pytest

from release_audit.aggregates import count_people, private_density
from release_audit.core.errors import InputError, PolicyError
from release_audit.settings import Input, Policy, Release
from tests.scenes import CROWDED

AT_STOPS = CROWDED.select("uid", "datetime", stop=pl.format("S{}", pl.col("lat").rank("dense")))


def test_the_ids_are_published(scene):
    assert scene.policy("[input]\nlocation_id_col = 'stop'").extract(AT_STOPS).run() == "published"
    assert scene.release.select("place", "lat").unique().sort("place").rows() == [(f"S{n}", None) for n in range(1, 5)]


def test_the_ids_are_counted_but_are_no_public_domain():
    assert count_people(AT_STOPS, location_id_col="stop", time_precision="day")["people"].to_list() == [20, 20, 25, 25]
    with pytest.raises(PolicyError, match="public list of places"):
        private_density(AT_STOPS, location_id_col="stop", start="2026-03-02", days=1, epsilon=1)
    with pytest.raises(InputError, match="With bounds"):
        count_people(AT_STOPS, location_id_col="stop", bounds=[1, 2, 3, 4])


def test_cloaking_reads_positions():
    assert not Policy(input=Input(location_id_col="stop"), release=Release(form="cloaked")).own_places
