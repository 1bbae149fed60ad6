"""A quarter in the life of one home, on the real UI and daemon."""

import json
import urllib.request
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from release_audit.defs.instance import open_instance
from tests.defs.test_servers import serving, wait_for
from tests.lifecycle.steward import APPROVAL, commands_in, listener, status, typed
from tests.scenes import command, visits

pytestmark = pytest.mark.slow

TODAY = datetime.now(UTC).replace(hour=8, minute=0, second=0, microsecond=0, tzinfo=None)
FIRST = TODAY - timedelta(weeks=13, days=3)  # so that the thirteenth week has just fallen due
ID = "card-7q41"

_LAUNCH = "mutation($run: ExecutionParams!) { launchRun(executionParams: $run) { __typename } }"


def day(week, later=0):
    return f"{FIRST + timedelta(weeks=week - 1, days=later):%Y-%m-%d}"


def weeks(first, last, people=45):
    starts = (FIRST + timedelta(weeks=week - 1) for week in range(first, last + 1))
    rows = pl.concat(visits((people, "ABA"), (25, "CD"), start=start, gap=timedelta(days=3)) for start in starts)
    return rows.with_columns(pl.col("uid").replace("u0", ID))


def launch(address, job, key, **config):
    """As the UI's Launchpad does."""
    run = {
        "selector": {"repositoryLocationName": "release_audit", "repositoryName": "__repository__", "jobName": job},
        "runConfigData": {"ops": {f"{job}_step": {"config": config}}},
        "executionMetadata": {"tags": [{"key": "dagster/partition", "value": key}]},
    }
    body = json.dumps({"query": _LAUNCH, "variables": {"run": run}}).encode()
    request = urllib.request.Request(f"{address}/graphql", body, {"Content-Type": "application/json"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
        assert json.load(answer)["data"]["launchRun"]["__typename"] == "LaunchRunSuccess"


def test_a_quarter(scene, tmp_path):
    home, at_home = scene.home.initialise(), ("--home", scene.home.root)

    def listed(state):
        return {item["subject"]: item for item in status(scene) if item["state"] == state}

    def held(name):
        return wait_for(lambda: next((key for key in listed("held") if key.startswith(name)), None))

    def told(topic):
        return [each["title"].split(": ")[1] for each in server.notices if each["title"].endswith(topic)]

    def outcomes():
        with open_instance(home) as instance:
            runs = [run for run in instance.get_runs() if run.job_name != "check_policy"]
        return all(run.is_finished for run in runs) and [(run.job_name, run.tags.get("outcome")) for run in runs]

    with listener() as server:
        policy = f"[notify]\nurls = ['{server.url}']\n[inbox]\nsettle_seconds = 0\nexpect = 'week'\n"
        policy += f"expect_from = {day(1)}\n"
        scene.policy(policy)
        assert scene.extract(weeks(1, 9), "backlog.csv").run() == "published"
        backlog = scene.key

        # Week 10 is late, and week 12 never comes. From here on, an officer signs each release.
        scene.policy(policy + APPROVAL)
        weeks(11, 11).write_csv(home.inbox / "week11.csv")
        weeks(13, 13, people=20).write_csv(home.inbox / "week13.csv")
        with serving(home, "release_audit", "ui") as address:
            wait_for(lambda: len(told("held")) == 2 and told("overdue"))  # by the daemon alone
            eleventh, thirteenth = held("week11"), held("week13")
            assert scene.published == [backlog]
            launch(address, "approve_release", eleventh, by="Officer")
            typed(scene, "reject", "week13.csv", "--by", "Officer", "--reason", "A depot is missing")
            wait_for(lambda: eleventh in scene.published and outcomes())
        assert list(listed("overdue")) == [f"{day(10)} to {day(10, 6)}", f"{day(12)} to {day(13, 6)}"]

        # While the daemon is down, a rider asks to be erased, and the late week comes.
        (tmp_path / "ids.txt").write_text(ID)
        assert eleventh in typed(scene, "erase", tmp_path / "ids.txt", "--reason", "Request 17").stdout
        weeks(10, 10).write_csv(home.inbox / "week10.csv")
        with serving(home, "release_audit", "ui"):
            tenth = held("week10")
            wait_for(outcomes)
        _, approval, _ = commands_in(listed("held")[tenth]["next_step"])
        assert command(*[word.replace("NAME", "Officer") for word in approval]).returncode == 0
        assert pl.read_parquet(home.published / tenth / "data.parquet")["uid"].n_unique() == 69

        # Week 10 lacked a whole route, and the backlog should never have gone out.
        route = visits((30, "EF"), start=FIRST + timedelta(weeks=9), gap=timedelta(days=3))
        weeks(10, 10).vstack(route.with_columns(uid="v" + pl.col("uid"))).write_csv(
            corrected := tmp_path / "corrected.csv"
        )
        assert command("run", corrected, "--replaces", tenth, "--reason", "A route", *at_home).returncode == 4
        assert command("approve", corrected, "--by", "Officer", *at_home).returncode == 0
        typed(scene, "withdraw", backlog, "--reason", "No licence", "--by", "Officer")

        assert [name.split("-")[0] for name in scene.published] == ["corrected", "week11"]
        assert [(item["state"], item["subject"]) for item in status(scene)] == [
            ("overdue", f"{day(12)} to {day(13, 6)}")
        ]
    assert sorted(outcomes()) == [("approve_release", "published")] * 3 + [("audit_extract", "held")] * 4
    assert (sorted(told("published")), len(told("held"))) == (sorted([tenth, *scene.published]), 4)
    history = json.loads(typed(scene, "history", "--json").stdout)
    assert [each["state"] for each in history["releases"]] == ["withdrawn", "published", "superseded", "published"]
    done = [(act["kind"], act["extract"]) for act in history["acts"] if act["kind"] != "hold"]
    kinds = ["approval"] * 3 + ["correction", "erasure", "rejection", "withdrawal"]
    assert sorted(kind for kind, _ in done) == kinds and ("rejection", thirteenth) in done
    private = [path.read_bytes() for path in home.private.rglob("*") if path.is_file()]
    assert not any(ID.encode() in content for content in [*private, str(server.notices).encode()])
