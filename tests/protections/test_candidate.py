from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import h3
import numpy as np
import polars as pl
import pytest

from release_audit.forms.trajectories import TrajectorySettings
from release_audit.traces.generalise import assign_places, generalise
from release_audit.traces.table import from_table, to_table

PARIS = ZoneInfo("Europe/Paris")


def validated(rows=400):
    rng = np.random.default_rng(0)
    start = datetime(2026, 3, 22, tzinfo=PARIS)  # the clocks change a week later
    return pl.DataFrame(
        {
            "person": pl.Series(rng.integers(0, 9, rows), dtype=pl.UInt32),
            "datetime": [start + timedelta(hours=int(hours)) for hours in rng.integers(0, 300, rows) // 4 * 4],
            "lat": rng.choice(rng.normal(48, 0.02, 30), rows),
            "lng": rng.choice([2.0, 2.01], rows),
        }
    )


@pytest.mark.parametrize(
    ("pseudonyms", "period"),
    [("per_release", lambda day: 0), ("per_week", lambda day: day.isocalendar()[1]), ("per_day", lambda day: day)],
)
def test_the_candidate_is_the_visits_coarsened(pseudonyms, period):
    rows, release = validated(), TrajectorySettings(h3_resolution=7, time_precision="day", pseudonyms=pseudonyms)
    generalised = generalise(*assign_places(rows, 7, None), release)
    table, behind = to_table(generalised, b"secret")
    person = dict(zip(table["uid"].unique(maintain_order=True), behind, strict=True))
    expected = {(who, time.replace(hour=0), h3.latlng_to_cell(lat, lng, 7)) for who, time, lat, lng in rows.rows()}
    assert sorted((person[uid], time, place) for uid, time, place, _, _ in table.rows()) == sorted(expected)
    assert len(person) == len({(who, period(time.date())) for who, time, _ in expected})
    assert len(person) == len({(uid, period(time.date())) for uid, time, *_ in table.rows()})
    assert np.allclose(table.select("lat", "lng").rows(), [h3.cell_to_latlng(place) for place in table["place"]])
    assert table.equals(table.sort(pl.all()))
    assert not set(table["uid"]) & set(to_table(generalised, b"another")[0]["uid"])
    back = from_table(table, behind, None)
    assert (len(back), len(back.people), len(back.visits.places)) == (len(table), 9, len(person))


def test_pseudonyms_reveal_no_finer_time_than_is_published():
    release = TrajectorySettings(time_precision="month", pseudonyms="per_day")
    table, _ = to_table(generalise(*assign_places(validated(), 7, None), release), b"secret")
    assert table["uid"].n_unique() == 9 * 2
