"""Against the results of the R package `reidentify`."""

import json
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

from release_audit import InputError
from release_audit.linkage import LinkageWarning, axis_report, match_greedy, match_optimal, reid_evaluate, score_multi
from release_audit.linkage.regions import RawValues

REFERENCE = Path(__file__).parent / "reference"
TYPES = {"int": pl.Int64, "float": pl.Float64, "str": pl.String}

pytestmark = pytest.mark.filterwarnings("ignore::release_audit.linkage.LinkageWarning")


def load(name):
    return json.loads((REFERENCE / name).read_text("utf-8"))


def same(ours, expected):
    ours, expected = (side.select(expected.columns).cast({cs.numeric(): pl.Float64}) for side in (ours, expected))
    assert_frame_equal(ours, expected, rel_tol=0, abs_tol=1e-9)


@pytest.mark.parametrize("case", load("cases.json")["cases"], ids=lambda case: case["name"])
def test_case(case):
    folder, options, expected = (
        REFERENCE / case["name"],
        dict(case["score_multi"]),
        load(f"{case['name']}/evaluation.json"),
    )
    raw, released = (
        pl.read_csv(folder / f"{side}.csv", schema={name: TYPES[kind] for name, kind in case[f"{side}_schema"].items()})
        for side in ("raw", "released")
    )
    if "hierarchy" in options:
        options["hierarchy"] = pl.read_csv(folder / options["hierarchy"])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")  # Garbage from an earlier test may be collected, and warn, at any time.
        warnings.simplefilter("always", LinkageWarning)
        scores = score_multi(raw, released, **options)
    assert {warning.message.kind for warning in caught} == scores.warnings == set(expected.pop("warnings"))
    same(scores.pairs(), pl.read_csv(folder / "scores.csv", infer_schema_length=None))
    if (folder / "axis_report.csv").exists():
        same(axis_report(scores), pl.read_csv(folder / "axis_report.csv"))

    evaluation = reid_evaluate(scores, **case["reid_evaluate"])
    for field, value in expected.items():
        if isinstance(value, dict):
            same(getattr(evaluation, field), pl.DataFrame(value, strict=False))
        else:
            assert getattr(evaluation, field) == pytest.approx(value, abs=1e-9), field

    greedy = pl.read_csv(folder / "greedy.csv")
    same(evaluation.per_record, greedy.select("released_id", "true_rank", "tie_size", "risk"))
    for confidence in ("margin", "tie"):
        untied = match_greedy(scores, confidence=confidence).with_columns(
            raw_id=pl.when(greedy["raw_id"].is_not_null()).then("raw_id")
        )
        same(untied, greedy.select("released_id", "raw_id", confidence=f"confidence_{confidence}"))
        if "match_optimal" in case:
            optimal = pl.read_csv(folder / "optimal.csv").select(
                "released_id", "raw_id", confidence=f"confidence_{confidence}"
            )
            same(match_optimal(scores, confidence=confidence, **case["match_optimal"]), optimal)
    rates = [match_greedy(scores, seed)["correct"].mean() for seed in range(1, 21)]
    assert (evaluation.success_mean, evaluation.success_sd) == pytest.approx((np.mean(rates), np.std(rates, ddof=1)))


def test_regions():
    def covers(case):
        try:
            return "".join(map(str, RawValues(values, case["rule"]).covered_by(case["released"]).astype(int)))
        except InputError:
            return "error"

    regions = load("regions.json")
    values = pl.Series(regions["raw_values"])
    assert [case for case in regions["cases"] if covers(case) != case["covers"]] == []


@pytest.mark.parametrize("case", load("refusals.json"))
def test_refusals(case):
    raw, released = (pl.DataFrame({"value": case[side]}).with_row_index("id") for side in ("raw", "released"))
    for kind, refused in case["refused"].items():
        try:
            score_multi(raw, released, {"value": kind})
            message = ""
        except InputError as error:
            message = str(error)
        assert ("containment" in message) == refused
