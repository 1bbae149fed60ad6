"""Small extracts, and a home to audit them in."""

import json
import multiprocessing
import os
import subprocess
import sys
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import dagster as dg
import polars as pl

from release_audit.attackers.registry import ATTACKERS
from release_audit.cli import main
from release_audit.core.errors import AuditError
from release_audit.defs.audit import JOB, Audit
from release_audit.defs.build import build_pipeline
from release_audit.defs.outcomes import outcome_of
from release_audit.engine.shards import Runner
from release_audit.gate.audit import attack, prepare
from release_audit.gate.case import Correction, open_case
from release_audit.gate.judge import decide
from release_audit.gate.publish import publish
from release_audit.policy.loading import load_policy
from release_audit.report.render import write_report
from release_audit.store.acts import Signed
from release_audit.store.extracts import register
from release_audit.store.home import Home

PLACES = {name: (48.0 + i / 10, 2.0 + i / 7) for i, name in enumerate("ABCDEFGH")}
MONDAY = datetime(2026, 3, 2, 8)
ATTACKS = [attacker.name for attacker in ATTACKERS]
PREPARE = ["raw_trajectories", "validated_trajectories", "places", "release_candidate"]


def visits(*groups, start=MONDAY, gap=timedelta(hours=1)):
    """From (how many people, their places as letters): everyone visits at the same times."""
    paths = [path for count, path in groups for _ in range(count)]
    rows = [(f"u{n}", start + i * gap, *PLACES[place]) for n, path in enumerate(paths) for i, place in enumerate(path)]
    return pl.DataFrame(rows, schema=["uid", "datetime", "lat", "lng"], orient="row")


CROWDED = visits((20, "ABA"), (25, "CD"))
RISKY = visits((20, "ABA"), (25, "CD"), (1, "AE"))
DENSITY = """[release]
form = "density"
mechanism = "laplace"
bounds = [47.9, 1.9, 48.8, 3.1]
start = 2026-03-02
days = 1
h3_resolution = 4
[gate]
max_noise_share = 1.0
[budget]
epsilon = 0.6"""


def unseen(_stage, _share):
    """Progress that nobody watches."""


class Scene:
    """A home with an instance in memory, on which any part of the job can be run."""

    def __init__(self, folder):
        self.home = Home(folder / "home").create()
        self.instance = dg.DagsterInstance.ephemeral()
        self.key = self._unreported = self._fault = None

    def policy(self, text):
        self.home.policy.write_text(text)
        return self

    def extract(self, table, name="week.csv"):
        table.write_csv(self.home.root.parent / name)
        self.key = register(self.home, self.home.root.parent / name)
        self.instance.add_dynamic_partitions("extracts", [self.key])
        return self

    def case(self, policy_file=None, replaces=None):
        correction = replaces and Correction(replaces, Signed("Steward", "A depot was left out"))
        policy = load_policy(policy_file or self.home.policy)
        return open_case(self.home, self.key, policy, policy_file=policy_file, correction=correction)

    def run(self, **how):
        """The outcome that the job would have."""
        try:
            return "published" if self.audit(**how).passed else "blocked"
        except AuditError as error:
            outcome, self._fault = outcome_of(error)
            return outcome

    def materialize(self, *assets, checks=True):
        """Run the job, or some of its assets, in Dagster. Returns the outcome."""
        job = build_pipeline(Audit(self.home)).resolve_job_def(JOB)
        if assets or not checks:
            keys = {dg.AssetKey(asset) for asset in assets} or set(job.asset_layer.executable_asset_keys)
            job = job.get_subset(asset_selection=keys, asset_check_selection=None if checks else set())
        self.result = job.execute_in_process(instance=self.instance, partition_key=self.key, raise_on_error=False)
        self._unreported = self._fault = None
        return self.instance.get_run_by_id(self.result.run_id).tags.get("outcome")

    def audit(self, **how):
        """The job's steps without Dagster or the report, which is much quicker. Returns the verdict."""
        case = self._unreported = self.case(**how)
        prepare(case, unseen)
        attack(case, unseen)
        if (verdict := decide(case)).passed:
            publish(case)
        return verdict

    @property
    def folder(self):
        return self.home.private / self.key

    @property
    def verdict(self):
        return json.loads((self.folder / "verdict.json").read_bytes())

    @property
    def published(self):
        return sorted(path.name for path in self.home.published.iterdir())

    @property
    def release(self):
        return pl.read_parquet(self.home.published / self.verdict["folder"] / "data.parquet")

    @property
    def report(self):
        if self._unreported:
            write_report(self._unreported, Runner())
        self._unreported = None
        return (self.folder / "report.html").read_text()

    @property
    def log(self):
        return self._fault or "\n".join(map(dg.serialize_value, self.instance.all_logs(self.result.run_id)))


# Each command gets a process of its own, forked from one that has paid for the imports.
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(
    ["tests.scenes", "release_audit.cli", "release_audit.report.charts", "sklearn.ensemble"]
)


def command(*arguments, cwd=".", before=None):
    """Run the command line. `before` is called first, in its process."""
    with TemporaryDirectory() as folder:
        out, err = Path(folder, "out"), Path(folder, "err")
        process = _PROCESSES.Process(
            target=_main, args=([*map(str, arguments)], Path(cwd).absolute(), before, out, err)
        )
        process.start()
        process.join(300)
        process.kill()
        return subprocess.CompletedProcess(arguments, process.exitcode, out.read_text(), err.read_text())


def _main(arguments, cwd, before, *outputs):
    for descriptor, path in enumerate(outputs, start=1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    os.chdir(cwd)
    sys.argv = ["release-audit", *arguments]
    if before:
        before()
    main()
