import json
import re
import shutil
from datetime import timedelta

import frictionless
import polars as pl
import pytest

from release_audit.gate.case import open_case
from release_audit.gate.publish import _write_release
from release_audit.gate.steps import candidate_of
from release_audit.gate.verify import verify_release
from release_audit.policy.loading import load_policy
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


@pytest.mark.parametrize(
    ("precision", "days", "pseudonyms", "claim"),
    [
        ("day", 1, 60, "each day."),
        ("5h", 1, 60, "each day in which a time bucket starts."),
        ("month", 40, 60, "for each time bucket."),
        ("year", 40, 30, "for this release."),
    ],
)
def test_it_says_how_long_a_pseudonym_really_lasts(scene, precision, days, pseudonyms, claim):
    scene.policy(f"[release]\npseudonyms = 'per_day'\ntime_precision = '{precision}'")
    folder = scene.extract(visits((30, "AB"), gap=timedelta(days))).audit().folder
    assert scene.release["uid"].n_unique() == pseudonyms
    assert f"pseudonym, new {claim}" in (scene.home.published / folder / "METHODS.md").read_text()


@pytest.mark.parametrize(
    ("licence", "listed"),
    [("ODbL-1.0", "name"), ("https://example.org/terms", "path"), ("<b>Ours</b>\n# [only](x)", None)],
)
def test_it_has_the_publishers_terms_as_text_and_what_it_supersedes(scene, tmp_path, licence, listed):
    scene.policy(f"[publish]\nlicence = {json.dumps(licence)}\ncontact = '_Data_ | desk'")
    verdict = scene.extract(CROWDED).audit().model_copy(update={"supersedes": "week-9"})
    case = open_case(scene.home, scene.key, load_policy(scene.home.policy))
    (folder := tmp_path / "correction").mkdir()
    _write_release(folder, case, candidate_of(case), verdict)
    manifest, note = json.loads((folder / "datapackage.json").read_text()), (folder / "METHODS.md").read_text()
    assert frictionless.validate(str(folder / "datapackage.json")).valid
    assert manifest.get("licenses") == (listed and [{listed: licence}])
    assert [manifest["release_audit"][key] for key in ("licence", "supersedes")] == [licence, "week-9"]
    assert r"**Contact:** \_Data\_ \| desk" in note and "**Supersedes:** week-9." in note
    assert (licence if listed else r"\<b\>Ours\</b\> # \[only\](x)") in note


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
