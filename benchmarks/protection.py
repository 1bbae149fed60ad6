"""What suppression keeps, and how long it and `suggest` take."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.scale import DAILY
from benchmarks.timing import command, header, read_gowalla, row
from release_audit.attacks.models import MODELS
from release_audit.city import city
from release_audit.engine.shards import Runner
from release_audit.engine.visits import Visits
from release_audit.policy.loading import load_policy
from release_audit.traces.generalise import assign_places, generalise

GOWALLA = """[release]\nh3_resolution = 7\ntime_precision = "month"\n{}\n[gate]\nmax_risk = 0.1\nknowledge_length = 2"""
NO_LINKAGE = "\nmax_linkage_rate = 1.0\nmax_relinking_rate = 1.0"
SUPPRESS = "suppress = true\n"


def _dropping(visits: Visits, policy_file: Path) -> int:
    """The baseline: rows left once pseudonyms that fail one of the eight are dropped to a fixed point."""
    gate = load_policy(policy_file).gate
    while True:
        crowds = np.minimum.reduce(
            [known.smallest_crowds(k, Runner()) for model in MODELS for known, k in model.searches(visits, gate)]
        )
        failing = crowds < gate.crowd
        if failing.all() or not failing.any():
            return int(visits.places.sizes[~failing].sum())
        visits = visits.keep(np.repeat(~failing, visits.places.sizes))[0]


def suppression(gowalla: Path, seed: int = 0) -> None:
    """Rows kept on a city of 20,000 and on the Gowalla check-ins at GOWALLA; then the time for 100,000 people."""
    town = city(20_000, seed=seed)
    cases = {
        "City, per_day": (town, DAILY + SUPPRESS + "pseudonyms = 'per_day'\n[gate]"),
        "City, per_release": (town, DAILY + SUPPRESS + "[gate]"),
        "Gowalla": (read_gowalla(gowalla), GOWALLA.format(SUPPRESS)),
    }
    with TemporaryDirectory() as folder:
        path, policy_file = Path(folder) / "extract.parquet", Path(folder) / "policy.toml"
        header(
            "Data",
            "Dropping whole pseudonyms",
            "Suppression, singling out alone",
            "Suppression, whole gate",
            "Passes",
        )
        for name, (rows, policy) in cases.items():
            rows.write_parquet(path)
            policy_file.write_text(policy)
            verdicts = [json.loads(command("run", path, policy + limits).output) for limits in (NO_LINKAGE, "")]
            release = load_policy(policy_file).release
            visits = generalise(*assign_places(rows.rename({"uid": "person"}), 7, None), release).visits
            kept = [_dropping(visits, policy_file), *(verdict["candidate"]["rows"] for verdict in verdicts)]
            row(name, *(f"{count / len(visits.time):.1%}" for count in kept), all(v["passed"] for v in verdicts))

        city(100_000, seed=seed).write_parquet(path)
        header("100,000 people", "Plain audit, s", "With suppression, s", "Ratio", "Peak GB")
        for pseudonyms in ("per_release", "per_day"):
            policy = f"{DAILY}pseudonyms = '{pseudonyms}'\n"
            plain, suppressed = command("run", path, policy), command("run", path, policy + SUPPRESS)
            row(pseudonyms, plain.seconds, suppressed.seconds, suppressed.seconds / plain.seconds, suppressed.peak_gb)


def suggest(people: int = 40_000, seed: int = 0) -> None:
    """`release-audit suggest`, against one run with suppression."""
    header("People", "Run, s", "Suggest, s", "Ratio", "Peak GB", "Forms screened", "Forms listed")
    with TemporaryDirectory() as folder:
        city(people, seed=seed).write_parquet(path := Path(folder) / "city.parquet")
        run, found = command("run", path, DAILY + SUPPRESS), command("suggest", path, "")
        sizes = (len(json.loads(found.output)[key]) for key in ("screened", "suggestions"))
        row(f"{people:,}", run.seconds, found.seconds, found.seconds / run.seconds, found.peak_gb, *sizes)
