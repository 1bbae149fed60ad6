import json
import re
import shutil
from datetime import timedelta

import frictionless
import polars as pl
import pytest

from release_audit.gate.verify import verify_release
from release_audit.store.files import sha256_of
from tests.scenes import CROWDED, DENSITY, visits

COUNTED = "\n[gate]\nmax_membership_auc = 1.0"
POLICIES = {
    "trajectories": "[attributes.band]",
    "cloaked": "[release]\nform = 'cloaked'\nprivacy_levels = 'levels.csv'",
    "counts": "[release]\nform = 'counts'" + COUNTED,
    "flows": "[release]\nform = 'flows'" + COUNTED,
    "density": DENSITY,
}


@pytest.mark.parametrize("form", POLICIES)
def test_it_is_valid_claims_only_what_was_applied_and_hashes_only_what_is_published(scene, form):
    (scene.home.initialise().root / "levels.csv").write_text("uid,max_location_probability\nu1,0.0625\n")
    scene.policy(f"[input]\ntimezone = 'Asia/Kolkata'\n{POLICIES[form]}")
    verdict = scene.extract(visits((60, "ABA")).with_columns(band=pl.lit("é; 1"))).audit()
    folder = scene.home.published / verdict.folder
    assert frictionless.validate(str(folder / "datapackage.json")).flatten(["message"]) == []

    manifest = json.loads((folder / "datapackage.json").read_text())
    gate, release = (manifest["release_audit"][name] for name in ("gate", "release"))
    assert ("knowledge_length" in gate) == (form in ("trajectories", "cloaked"))
    assert ("max_membership_auc" in gate) == ("min_count" in release) == (form in ("counts", "flows"))
    assert "delta" not in release and "max_relinking_rate" not in gate
    digests = re.findall(r"[0-9a-f]{64}", json.dumps(manifest) + (folder / "METHODS.md").read_text())
    assert set(digests) == {sha256_of(path) for path in folder.iterdir() if path.name != "datapackage.json"}

    (folder / "data.parquet").write_bytes((folder / "data.parquet").read_bytes()[::-1])
    assert not frictionless.validate(str(folder / "datapackage.json")).valid


@pytest.mark.parametrize(("precision", "pseudonyms", "claim"), [("day", 60, "each day"), ("month", 30, "time bucket")])
def test_it_says_how_long_a_pseudonym_really_lasts(scene, precision, pseudonyms, claim):
    scene.policy(f"[release]\npseudonyms = 'per_day'\ntime_precision = '{precision}'")
    folder = scene.extract(visits((30, "AB"), gap=timedelta(days=1))).audit().folder
    assert scene.release["uid"].n_unique() == pseudonyms
    assert re.search(f"pseudonym, new .*{claim}", (scene.home.published / folder / "METHODS.md").read_text())


def test_a_copy_is_checked_against_its_manifest_with_no_home(scene, tmp_path):
    copy = shutil.copytree(scene.home.published / scene.extract(CROWDED).audit().folder, tmp_path / "copy")
    shutil.rmtree(scene.home.root)
    assert verify_release(copy, None) == []
    (copy / "data.csv").write_text("uid\n")
    assert verify_release(copy, None) == ["data.csv has changed since it was published."]

    manifest = json.loads((copy / "datapackage.json").read_text())
    for resource in manifest["resources"]:
        (copy / resource["path"]).unlink()
    (copy / "datapackage.json").write_text(json.dumps(manifest | {"resources": []}))
    assert verify_release(copy, None) == ["datapackage.json does not list the table that was audited."]
