"""One small release of each form, from travellers in two cities."""

from datetime import timedelta
from functools import cache
from html import unescape
from pathlib import Path
from re import sub
from tempfile import TemporaryDirectory

import polars as pl

from tests.scenes import MONDAY, Scene

PARIS = {"A": (48.858, 2.347), "B": (48.892, 2.238), "C": (48.805, 2.13), "D": (48.72, 2.55), "E": (48.94, 2.6)}
LYON = {"F": (45.764, 4.835), "G": (45.72, 4.93)}
# Those who go to D are too few for a crowd, and so are those who go to E.
GROUPS = (120, "ABA"), (90, "BC"), (100, "FGF"), (15, "AD"), (1, "AE")

PERIOD = "start = 2026-03-02\ndays = 2\n"
NOISE = "epsilon = 8\n[budget]\nepsilon = 20\n[gate]\nmax_noise_share = 1.0"
PRIVATE = f"{PERIOD}bounds = [45.6, 2.0, 49.0, 5.0]\nh3_resolution = 4\n{NOISE}"
UNLIMITED = "[gate]\nmax_membership_auc = 1.0"
FORMS = {
    "trajectories": "h3_resolution = 8\nsuppress = true",
    "cloaked": "suppress = true",
    "counts": f"h3_resolution = 8\n{UNLIMITED}",
    "flows": f"h3_resolution = 8\n{UNLIMITED}",
    "trips": f"{PERIOD}{UNLIMITED}",
    "density": "mechanism = 'laplace'\n" + PRIVATE,
    "synthetic_trips": PRIVATE,
}
TERMS = "[publish]\nlicence = 'CC-BY-4.0'\ncontact = 'open_data@example.org'\n"

_FOLDER = TemporaryDirectory()


def travellers(*groups, gap=timedelta(hours=1)):
    paths = [path for count, path in groups for _ in range(count)]
    at = PARIS | LYON
    rows = [(f"u{n}", MONDAY + i * gap, *at[place]) for n, path in enumerate(paths) for i, place in enumerate(path)]
    return pl.DataFrame(rows, schema=["uid", "datetime", "lat", "lng"], orient="row")


@cache
def released(form):
    """Shared by the tests that only read it."""
    scene = Scene(Path(_FOLDER.name, form))
    scene.home.initialise()
    scene.policy(f"{TERMS}[release]\nform = '{form}'\n{FORMS[form]}")
    assert scene.extract(travellers(*GROUPS), "a-week-with-a-very-long-name-from-the-ticket-system.csv").audit().passed
    return scene


def paper(scene, name):
    return (scene.home.published / scene.verdict["folder"] / name).read_text("utf-8")


def text_of(page):
    """What a reader sees, on one line."""
    return " ".join(unescape(sub(r"(?s)<style>.*?</style>|<[^>]+>", " ", page)).split())
