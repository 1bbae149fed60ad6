"""The jobs that a person launches, and holds, in Dagster."""

import pytest

from release_audit.defs import inbox
from release_audit.defs.audit import APPROVE_JOB, DRY_RUN_JOB, REJECT_JOB, Audit
from release_audit.defs.build import build_definitions
from release_audit.defs.outcomes import close
from release_audit.store.home import Home
from tests.defs.test_automation import AT_ONCE, launch, requested
from tests.defs.test_builder import host, run
from tests.lifecycle.steward import APPROVAL, acts, states, typed, week
from tests.scenes import DENSITY

pytestmark = pytest.mark.slow


def by_hand(scene, definitions, job, key=None, **config):
    result = definitions.resolve_job_def(job).execute_in_process(
        {"ops": {f"{job}_step": {"config": config}}} if config else None,
        scene.instance,
        partition_key=key,
        raise_on_error=False,
    )
    return close(Audit(scene.home), scene.instance, result.run_id)


def test_the_inbox_counts_a_hold_and_an_approval_but_no_dry_run_or_faulty_decision(scene, monkeypatch):
    monkeypatch.setattr(inbox, "_LAUNCH_SECONDS", 0)
    policy = AT_ONCE + DENSITY + APPROVAL
    week(0).write_csv(scene.policy(policy).home.initialise().inbox / "week.csv")
    definitions, key = build_definitions(Audit(scene.home)), requested(scene)[0].partition_key
    assert by_hand(scene, definitions, DRY_RUN_JOB, key).startswith("Dry run, would pass")
    assert "Error to expect" in typed(scene, "run", key, "--dry-run").stdout
    assert "not held" in by_hand(scene, definitions, APPROVE_JOB, key, by="Officer")
    assert states(scene) == ["waiting"]
    launch(scene, *requested(scene))
    assert (requested(scene), states(scene)) == ([], ["held"])
    assert "was rejected by Officer" in by_hand(scene, definitions, REJECT_JOB, key, by="Officer")
    assert "Approved, and published" in by_hand(scene, definitions, APPROVE_JOB, key, by="Head", reason="Agreed")
    assert acts(scene) == ["dry_run", "dry_run", "hold", "rejection", "approval"]
    assert (len(scene.published), requested(scene.policy(policy.replace("days = 1", "days = 2")))) == (1, [])


def test_a_hosts_delivery_waits_for_the_approval(scene, tmp_path):
    Home(tmp_path / "metro").create().policy.write_text(APPROVAL)
    definitions, delivered = host(tmp_path, [week(0)])
    assert (run(scene, definitions)["metro/outcome"], scene.result.success, delivered) == ("held", True, [])
    by_hand(scene, definitions, f"metro_{APPROVE_JOB}", by="Officer")
    run(scene, definitions, "delivery")
    assert len(delivered) == 1 and delivered == list((tmp_path / "metro/published").iterdir())
