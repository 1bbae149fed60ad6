"""Trips: true counts by origin, destination and window, with each row as fine as its crowd allows."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import polars as pl

from release_audit.aggregates.presence import SAME_DAY
from release_audit.aggregates.settings import TripSettings
from release_audit.aggregates.trips.counting import count, median_column
from release_audit.aggregates.trips.estimate import members_of, plain_flows, plain_load
from release_audit.core.clock import with_iso_times
from release_audit.core.errors import PolicyError
from release_audit.core.wording import cell_width
from release_audit.engine.shards import Runner
from release_audit.forms.aggregate import AggregateForm, describe_days, named_in, write_places
from release_audit.forms.form import ExactForm, too_little_kept
from release_audit.forms.past_counts import series_before
from release_audit.forms.study import Lines, Proposal, Study
from release_audit.forms.values import Built, History, Placed, Shows
from release_audit.places import Geography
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
        rng = np.random.default_rng(list(extract.secret.sampling(extract.key)))
        series = series_before(placed, history)
        table, counted, least, offered = count(space, policy, ~placed.at_sensitive_ends, series, rng, runner.progress)
        counts = {
            "people": int((np.bincount(space.person[counted]) > 0).sum()),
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
        if not policy.release.typical and study.days > 1:
            typical = "weekday_weekend" if study.days >= 7 else "day"
            ways["trips on a typical day"] = finest | {"typical": typical} | study.missing_period
        for purpose, lines in ways.items():
            proposal = Proposal(purpose, [lines | {"series": False}], otherwise=study.why_no_trips)
            if policy.input.unit == "person":
                yield proposal._replace(purpose=f"{purpose}, release after release", tries=[lines | {"series": True}])
            yield proposal._replace(purpose=purpose + ", once" * (policy.input.unit == "person"))

    def write_more(
        self, folder: Path, table: pl.LazyFrame, policy: Policy[TripSettings], places: Geography
    ) -> dict[str, str]:
        from release_audit.aggregates.flow_map import flow_map  # Matplotlib takes half a second to import.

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
            files["map.svg"] = "The busiest links of flows.csv."
        return files

    def summary(self, policy: Policy[TripSettings], places: Geography) -> str:
        return f"trips, down to {places.name} and by {policy.release.when}"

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
        if policy.inference.places:
            holds += " Trips to and from some sensitive places are not counted."
        if policy.input.unit == "trip":
            return (
                holds,
                f"Every row has at least {least:,} trips, of which {min(SAME_DAY, least)} or more share a date.",
            )
        return f"{holds} Frequent riders may count for only some of their trips, so figures may be too low.", (
            f"Every row has the trips of at least {least:,} people. The strongest of these attacks tells whether a "
            f"known person is counted with an AUC of at most {gate.person_auc_limit:g}, and of at most "
            f"{gate.max_membership_auc:g} on average over the most exposed, where 0.5 is guessing. This is not "
            "differential privacy."
        )


FORM = Trips()
