"""Trips: true counts by origin, destination and window, with each row as fine as its crowd allows."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import polars as pl

from release_audit.aggregates.flow_map import flow_map
from release_audit.aggregates.presence import SAME_DAY
from release_audit.aggregates.settings import TripSettings
from release_audit.aggregates.trips.counting import count, median_column
from release_audit.aggregates.trips.estimate import members_of, plain_flows, plain_load
from release_audit.core.clock import with_iso_times
from release_audit.core.errors import PolicyError
from release_audit.core.wording import between, cell_width, minutes, share
from release_audit.engine import arrays
from release_audit.engine.compiled import Keys
from release_audit.engine.shards import Runner
from release_audit.forms.aggregate import (
    AggregateForm,
    describe_days,
    describe_membership,
    describe_steps,
    write_places,
)
from release_audit.forms.form import ExactForm, too_little_kept
from release_audit.forms.past_counts import series_before
from release_audit.forms.study import Lines, Proposal, Study
from release_audit.forms.values import Built, History, Placed, Shows
from release_audit.forms.words import Words, named_in
from release_audit.places import Cells, Geography
from release_audit.places.cells import as_indexes, resolution_of
from release_audit.places.ladder import ANY
from release_audit.settings import Policy

_OWN_COLUMNS = {"origin", "destination", "datetime", "until", "trips", "day", "dates"}


class Trips(AggregateForm[TripSettings], ExactForm[TripSettings]):
    settings = TripSettings
    shows = (Shows.TRIPS, Shows.COUNTS)

    def check(self, policy: Policy[TripSettings]) -> None:
        if taken := policy.attributes.keys() & (_OWN_COLUMNS | set(map(median_column, policy.measures))):
            raise PolicyError(f"[attributes] {min(taken)} is a column of the form trips. Rename it in the extract.")

    def build(self, placed: Placed[TripSettings], history: History, runner: Runner) -> Built:
        policy, space, extract = placed.policy, placed.in_space, placed.extract
        extract.set_aside()
        rng = np.random.default_rng(list(extract.secret.sampling(extract.key)))
        series = series_before(placed, history)
        table, counted, least, offered = count(space, policy, ~placed.at_sensitive_ends, series, rng, runner.progress)
        counts = {
            "people": int(np.count_nonzero(arrays.counts(space.person[counted]))),
            "trips": len(space),
            "trips_offered": offered,
            "trips_shown": int(counted.sum()),
            "row_size": least,
        }
        refusal = too_little_kept(counts["trips_shown"], len(space), policy.gate, "Counting crowds alone", "trips")
        return Built(table, counts, {"counted": pl.DataFrame({"kept": counted})}, refusal)

    def members(self, table: pl.DataFrame, policy: Policy[TripSettings], places: Geography) -> pl.DataFrame | None:
        return members_of(table, places, policy.release)

    def propose(self, study: Study, policy: Policy[TripSettings]) -> Iterable[Proposal]:
        if policy.sensitive_column:
            yield Proposal(
                "trips", [], otherwise="Trips were not tried, since they would publish the sensitive column."
            )
            return
        finest: Lines = {"h3_resolution": TripSettings().h3_resolution, "time_precision": "hour"}
        ways = {"trips": finest}
        if study.typical:
            ways["trips on a typical day"] = finest | {"typical": study.typical} | study.missing_period
        for purpose, lines in ways.items():
            proposal = Proposal(purpose, [lines | {"series": False}], otherwise=study.why_no_trips)
            if policy.input.unit == "person":
                yield proposal._replace(purpose=f"{purpose}, release after release", tries=[lines | {"series": True}])
            yield proposal._replace(purpose=purpose + ", once" * (policy.input.unit == "person"))

    def write_more(
        self, folder: Path, table: pl.LazyFrame, policy: Policy[TripSettings], places: Geography
    ) -> dict[str, str]:
        rows, within = table.collect(), None
        (flows := plain_flows(rows, places, policy.release)).write_csv(folder / "flows.csv")
        with_iso_times(plain_load(rows, policy).lazy()).sink_csv(folder / "load.csv")
        names = pl.concat([named_in(table), named_in(flows.lazy())]).unique().sort()
        if (members := members_of(pl.concat([rows[:, :2], flows[:, :2]]), places, policy.release)) is not None:
            wider = members.filter(pl.col("label") != pl.col("place"))
            names = members["place"].unique().sort()
            within = wider.group_by("place").agg(within=pl.col("label").str.join("; "))
        files = {
            "flows.csv": "Trips between places of one size, over the whole period. These are estimates: wider rows are "
            "shared out among their places, and pairs below half a trip are left out.",
            "load.csv": "The trips that start in each time bucket, estimated likewise.",
            **write_places(folder, names, places, within),
        }
        if drawn := flow_map(flows, places):
            (folder / "map.svg").write_text(drawn, "utf-8")
            files["map.svg"] = "A map of the busiest flows in flows.csv."
        return files

    def summary(self, policy: Policy[TripSettings], places: Geography) -> str:
        return f"trips, no finer than {places.name} and by {policy.release.when}"

    def words(self, table: pl.LazyFrame, policy: Policy[TripSettings], places: Geography) -> Words:
        """The policy's precision is only the finest that a row may have, and often none has it."""
        words, rows = super().words(table, policy, places), table.collect()
        if rows.is_empty():
            return words
        ends, trips = pl.concat([rows["origin"], rows["destination"]]), rows["trips"].to_numpy()
        if isinstance(places, Cells):
            where = f"cells of {_spread(-resolution_of(as_indexes(ends)), np.tile(trips, 2), lambda n: cell_width(-n))}"
        else:
            own = places.has(ends)
            where = places.name if own.all() else f"{'groups of ' * (not own.any())}{places.name}"
            where += " and groups of them" * (own.any() and not own.all())
        summary = f"trips between {where}, in windows of {_spread(window_minutes(rows).to_numpy(), trips, minutes)}"
        summary += policy.release.when.removeprefix(policy.release.time_precision)
        fine = is_finest(rows["origin"], places) & is_finest(rows["destination"], places)
        wider = share(int(rows["trips"].filter(~fine).sum()) / int(rows["trips"].sum()))
        widened = f"Of its trips, {wider} have an end in a wider place than the finest. Quiet routes are widened first."
        return words._replace(summary=summary, biases=[widened] * (not fine.all()) + words.biases)

    def biases(self, policy: Policy[TripSettings]) -> list[str]:
        biases = ["A trip that fits no row is not counted, so the quietest routes and hours may be missing."]
        if policy.input.unit == "person":
            biases.append("Frequent riders may count for only some of their trips, so figures may be too low.")
        if policy.inference.places:
            biases.append("Trips to and from some sensitive places are not counted.")
        return biases + describe_steps(policy) + super().biases(policy)

    def columns(self, policy: Policy[TripSettings], places: Geography) -> dict[str, str]:
        release, medians = policy.recorded, {}
        place = f"{places.columns['place']} Or a wider place, which has those that places.csv lists as `within` it."
        if release.resolution is not None:
            place = (
                f"An H3 cell at resolution {release.resolution} (about {cell_width(release.resolution)} across), or an "
                "ancestor of such a cell."
            )
        for name, how in policy.measures.items():
            medians[median_column(name)] = (
                f"The median {name} of the row's trips, to the nearest {how.round_to:g}. Empty if too few have one."
            )
        return {
            "origin": f"Where the trips start. {place}",
            "destination": "Where they end, likewise.",
            "datetime": f"The start of the window in which they start ({policy.input.timezone}).",
            "until": f"The end of that window, which is one time bucket ({release.time_precision}) or several.",
            **{name: f'Their {name}, or "{ANY}" for a row that does not say.' for name in policy.attributes},
            "trips": "Trips" + ", on all the pooled dates together." if release.typical else "Trips.",
            **medians,
            **describe_days(policy),
        }

    def methods(self, policy: Policy[TripSettings]) -> tuple[str, str]:
        gate, least = policy.gate, policy.release.defence(policy.gate.crowd).min_count
        holds = (
            "Busy routes have fine rows, and quiet ones wider rows. Rows overlap, but a trip is counted in one at "
            "most: the first that could hold it. So rows add up, and a fine row is not all the trips of its route."
        )
        if policy.input.unit == "trip":
            return (
                holds,
                f"Every row has at least {least:,} trips, of which {min(SAME_DAY, least)} or more share a date.",
            )
        return holds, f"Every row has the trips of at least {least:,} people. {describe_membership(gate, 'person')}"


def _spread(sizes: Keys, trips: Keys, say: Callable[[int], str]) -> str:
    """From the least to the most, and that of the median trip."""
    least, usual, most = (say(int(n)) for n in np.quantile(sizes, [0, 0.5, 1], weights=trips, method="inverted_cdf"))
    return between(least, most) + f" (typically {usual})" * (least != most)


def is_finest(ends: pl.Series, places: Geography) -> pl.Series:
    """Which ends of rows are at the policy's own precision."""
    if isinstance(places, Cells):
        return pl.Series(resolution_of(as_indexes(ends)) == places.resolution)
    return places.has(ends)


def window_minutes(table: pl.DataFrame) -> pl.Series:
    return (table["until"] - table["datetime"]).dt.total_minutes()


FORM = Trips()
