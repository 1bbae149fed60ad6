import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from release_audit import InputError
from release_audit.linkage import LinkageWarning, components, match_greedy, match_optimal, reid_evaluate, score_multi
from release_audit.linkage.components import Computed, Difference
from release_audit.linkage.screen import screen_axis
from release_audit.linkage.standing import TOLERANCE, snap, stand

pytestmark = pytest.mark.filterwarnings("ignore::release_audit.linkage.LinkageWarning")

near_ties = st.lists(
    st.builds(lambda a, b: a / 2 + b * 1e-8, st.integers(-3, 3), st.integers(0, 5)), min_size=1, max_size=12
)


@given(near_ties, near_ties, st.data())
def test_the_paths_for_large_tables_agree_with_looking_at_every_pair(raw, released, data):
    fast = Difference(np.array(raw), np.array(released))
    slow, truth = (
        Computed(fast.shape, fast.block),
        np.array([data.draw(st.integers(-1, len(raw) - 1)) for _ in released]),
    )
    assert fast.spread == pytest.approx(slow.spread, abs=1e-7)
    assert screen_axis(fast, truth, 0.05) == pytest.approx(screen_axis(slow, truth, 0.05))
    snapped, standing = snap(fast.block(np.arange(len(released))), TOLERANCE), stand(fast, truth)
    true = snapped[np.arange(len(released)), truth, None]
    assert standing.leaders.tolist() == (snapped == snapped.min(axis=1, keepdims=True)).sum(axis=1).tolist()
    assert standing.better.tolist() == ((snapped < true).sum(axis=1) * (truth >= 0)).tolist()
    assert standing.tied.tolist() == ((snapped == true).sum(axis=1) * (truth >= 0)).tolist()


def tables(noise=0.02):
    rng = np.random.default_rng(0)
    values = rng.random((100, 2))
    return (
        pl.DataFrame(side, ["a", "b"]).with_row_index("id")
        for side in (values, values + rng.normal(0, noise, values.shape))
    )


def success(raw, released, targets=("a", "b"), **options):
    return reid_evaluate(score_multi(raw, released, targets, **options)).success_analytic


def test_an_outlier_weakens_range_and_zscore_but_not_rank():
    raw, released = tables()
    clean, raw = success(raw, released), raw.with_columns(a=pl.when(pl.col("id") == 0).then(1e4).otherwise("a"))
    assert max(success(raw, released), success(raw, released, normalize="zscore")) < clean / 2
    assert success(raw, released, normalize="rank") > clean - 0.1


def test_the_ridge_makes_mahalanobis_depend_on_units_and_says_so():
    raw, released = tables()
    in_metres = [side.with_columns(pl.col("a") * 1e5) for side in (raw, released)]
    with pytest.warns(LinkageWarning, match="ill-conditioned"):
        assert success(*in_metres, method="mahalanobis") < success(raw, released, method="mahalanobis") / 2


def test_a_shifted_column_fools_num_but_not_rank():
    raw, _ = tables()
    released = raw.with_columns(pl.col("a") + 5)
    assert (success(raw, released, ["a"]), success(raw, released, {"a": "rank"})) == (0.01, 1)


def test_renumbered_ids_are_noticed_by_the_screen():
    raw, released = tables()
    with pytest.warns(LinkageWarning, match="Check the ids"):
        assert success(raw, released.with_columns(pl.col("id").shuffle(1))) < 0.06
    with pytest.warns(LinkageWarning, match="nothing was measured"):
        assert success(raw, released.with_columns(pl.col("id") + 100), screen="none") == 0


def test_unreadable_regions_are_noticed():
    raw = pl.DataFrame({"id": range(100), "age": range(100)})
    readable, unreadable = (
        raw.with_columns(age=pl.format(form, pl.col("age") // 2 * 2, pl.col("age") // 2 * 2 + 1))
        for form in ("{}-{}", "{} bis {}")
    )
    assert success(raw, readable, {"age": "containment"}) == 0.5
    with pytest.warns(LinkageWarning, match="100 released records contain no raw one"):
        assert success(raw, unreadable, {"age": "containment"}) == pytest.approx(0.01)


def test_ties_are_drawn_evenly_whatever_the_order_of_rows():
    table = pl.DataFrame({"id": range(4), "a": 1})
    scores, shuffled = (
        score_multi(table, table, ["a"]),
        score_multi(table.reverse().to_pandas(), table.reverse().to_arrow(), ["a"]),
    )
    assert match_greedy(scores, 3).equals(match_greedy(shuffled, 3))
    drawn = pl.concat(match_greedy(scores, seed) for seed in range(100))["raw_id"].value_counts()["count"]
    assert 70 < drawn.min() <= drawn.max() < 130
    assert sorted(match_optimal(scores)["raw_id"]) == [0, 1, 2, 3]
    with pytest.warns(LinkageWarning, match="rejects every match"):
        assert match_greedy(scores, min_confidence=0.1)["raw_id"].null_count() == 4


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ([1, None], {"targets": ["v"]}, "empty in 1 rows"),
        ([1.0, float("inf")], {"targets": ["v"]}, "infinite"),
        (["a", "b"], {"targets": ["v"]}, "holds text"),
        ([1, -1], {"targets": {"v": "count"}}, "negative"),
        (["1:x", "2"], {"targets": {"v": "dist"}}, "finite numbers"),
        (["", "2"], {"targets": {"v": "profile"}}, "empty lists"),
        ([1, 2], {"targets": ["w"]}, "no column 'w'"),
        ([1, 2], {"targets": ["v", "v"]}, "distinct"),
        ([1, 2], {"targets": ["v"], "weights": [-1]}, "weights"),
        ([1, 2], {"targets": ["v"], "normalize": "minmax"}, "normalize must be"),
        ([1, 1], {"targets": ["v"], "method": "mahalanobis"}, "varies"),
        ([1, 1], {"targets": ["id"], "id_column": "v"}, "repeats 1 ids"),
        ([1, 2], {"targets": ["v"], "rules": {"v": "exact"}}, "no containment column"),
        (
            ["a", "b"],
            {
                "targets": {"v": "containment"},
                "hierarchy": pl.DataFrame({"attribute": "v", "value": ["a", "b"], "parent": ["b", "a"]}),
            },
            "cycle",
        ),
    ],
)
def test_bad_input_is_named(values, options, message):
    table = pl.DataFrame({"id": [1, 2], "v": values})
    with pytest.raises(InputError, match=message):
        score_multi(table, table, **options)


def test_what_cannot_scale_is_refused():
    table = pl.DataFrame({"id": range(25_000), "v": "a", "n": np.arange(25_000) % 7})
    with pytest.raises(InputError, match=f"{components.MOST_PAIRS:,} pairs"):
        score_multi(table, table, {"v": "char"})
    with pytest.raises(InputError, match=r"rank.* is limited"):
        score_multi(table, table, ["n"], normalize="rank")
    with pytest.raises(InputError, match="max_size"):
        match_optimal(score_multi(table, table, ["n"]))
