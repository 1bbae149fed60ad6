"""Makes the archive of a small home, with whichever release-audit is importable.

    PYTHONPATH=<a checkout of 04d7524> python tests/stored/make_home.py tests/stored/home-04d7524.tar.xz

An archive is made once, when its version is released, and never again: it stands for what users have stored.
It holds home/ and, in given/, each extract with its policy. The people, and the home's secret, are made up.
"""

import subprocess
import sys
import tarfile
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

MONDAY = datetime(2026, 3, 2, 8)
PLACES = {name: (48.0 + i / 10, 2.0 + i / 7) for i, name in enumerate("ABCDE")}
GROUPS = ((40, "ABA"), (45, "CD"))

_COUNTED = "h3_resolution = 7\n[gate]\nmax_membership_auc = 1.0\n"
_DENSITY = """mechanism = "laplace"
bounds = [47.9, 1.9, 48.8, 3.1]
start = 2026-03-30
days = 1
h3_resolution = 4
[budget]
epsilon = 0.9
"""
_CLOAKED = 'partitioning = "irp"\n[gate]\nmax_risk = 1.0\n'

# In order: the extract's name, its week, its groups of people, its policy after [release], and its exit status.
AUDITS = (
    ("risky", 0, (*GROUPS, (1, "AE")), "", 3),
    ("trajectories", 0, GROUPS, "", 0),
    ("corrected", 0, (*GROUPS, (20, "E")), '[gate]\nallow_overlap = "A depot was left out"\n', 0),
    ("cloaked", 1, GROUPS, f'form = "cloaked"\n{_CLOAKED}', 0),
    ("counts", 2, GROUPS, f'form = "counts"\n{_COUNTED}', 0),
    ("flows", 3, GROUPS, f'form = "flows"\n{_COUNTED}', 0),
    ("density", 4, GROUPS, f'form = "density"\n{_DENSITY}', 0),
    ("stray", 5, GROUPS, "suppress = true\n", 0),
)


def extract(week, groups=GROUPS):
    """As CSV. Everyone in a group visits the same places at the same hours of a Monday."""
    paths, start = [path for count, path in groups for _ in range(count)], MONDAY + timedelta(weeks=week)
    rows = [
        f"u{person},{start + timedelta(hours=hour)},{PLACES[place][0]},{PLACES[place][1]}\n"
        for person, path in enumerate(paths)
        for hour, place in enumerate(path)
    ]
    return "uid,datetime,lat,lng\n" + "".join(rows)


def make(archive):
    with TemporaryDirectory() as folder:
        root = Path(folder)
        (root / "given").mkdir()
        _command(root, 0, "init")
        for name, week, groups, policy, status in AUDITS:
            stray = "u0,2088-01-01 00:00:00,48.4,2.5\n" * (name == "stray")
            (root / "given" / f"{name}.csv").write_text(extract(week, groups) + stray)
            (root / "given" / f"{name}.toml").write_text(f"[release]\n{policy}")
            _command(root, status, "run", f"given/{name}.csv", "--policy", f"given/{name}.toml")
        for source in root.glob("home/private/*/source"):
            source.write_text(str(Path(source.read_text()).relative_to(root.resolve())))
        with tarfile.open(archive, "w:xz") as packed:
            for name in ("home", "given"):
                packed.add(root / name, name, filter=_without_this_machine)


def _command(root, status, *arguments):
    ended = subprocess.run([sys.executable, "-m", "release_audit", *arguments, "--home", "home"], cwd=root)
    assert ended.returncode == status, arguments


def _without_this_machine(member):
    if member.name == "home/private/dagster":
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    make(sys.argv[1])
