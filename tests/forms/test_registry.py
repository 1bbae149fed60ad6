import sys
from types import SimpleNamespace

import polars as pl

from release_audit.forms.form import Built, Form
from release_audit.settings import release as policy
from tests.scenes import CROWDED


class Total(Form):
    shows = keys = ()

    def build(self, work, ledger, runner):
        return Built(pl.DataFrame({"people": len(work.ids())}), {"rows": 1, "people": len(work.ids())})

    def summary(self, policy):
        return "one total"

    def columns(self, policy):
        return {"people": "Everyone."}

    def methods(self, policy):
        return "", ""


def test_a_new_form_is_one_module_and_one_name_and_is_blocked_until_an_attacker_applies(scene, monkeypatch):
    monkeypatch.setitem(sys.modules, "release_audit.forms.total", SimpleNamespace(FORM=Total()))
    monkeypatch.setattr(policy, "FORMS", (*policy.FORMS, "total"))
    assert scene.policy("[release]\nform = 'total'").extract(CROWDED).run(checks=False) == "blocked"
    assert scene.verdict["reasons"] == ["No attacker applies to this form, so its risk is unmeasured."]
    assert "one total" in scene.report
    assert scene.published == []
