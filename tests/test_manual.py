"""The manual's examples run, as do those of released versions, and it names every policy key."""

import re
from pathlib import Path

import pytest

from release_audit.forms import FORMS, form_named
from release_audit.policy.loading import as_policy, load_policy
from release_audit.settings import Attribute, Policy

DOCS = Path(__file__).parents[1] / "docs"
RELEASED = sorted(Path(__file__).parent.glob("stored/manual-*.md"))


def examples(language):
    pages = {page.stem: page.read_text("utf-8") for page in sorted(DOCS.glob("*.md")) + RELEASED}
    return [
        pytest.param(code, id=name)
        for name, text in pages.items()
        for code in re.findall(f"```{language}\n(.*?)```", text, re.DOTALL)
    ]


@pytest.mark.parametrize("code", examples("python"))
def test_python_examples(code):
    assert "assert " in code
    exec(code, {})


@pytest.mark.parametrize("text", examples("toml"))
def test_policy_examples(text, tmp_path):
    (tmp_path / "policy.toml").write_text(text)
    assert load_policy(tmp_path / "policy.toml") != as_policy({}, "")


def test_every_policy_key_is_documented():
    sections = [field.annotation for field in Policy.model_fields.values()] + [Attribute]
    sections += [form_named(name).settings for name in FORMS]
    keys = {key for section in sections for key in getattr(section, "model_fields", ())}
    assert {
        key for key in keys if not re.search(f"`{key}`|\n{key} =", (DOCS / "policy.md").read_text("utf-8"))
    } == set()
