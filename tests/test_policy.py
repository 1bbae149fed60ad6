import pytest

from release_audit.core.errors import PolicyError
from release_audit.policy.loading import load_policy
from release_audit.policy.presets import preset_policy
from release_audit.settings import Policy


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "policy.toml").write_bytes(text.encode(encoding))
        return load_policy(tmp_path / "policy.toml")

    return load


def test_presets(load):
    assert load(preset_policy("public")) == load("")
    gate = load(preset_policy("contract")).gate
    assert (gate.max_risk, gate.max_mean_risk, gate.knowledge_length) == (0.34, 0.075, 2)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_as_windows_saves_it(load, encoding):
    assert load('[input]\r\nuid_col = "Numéro"\r\n', encoding).input.uid_col == "Numéro"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[gate]\nmax_rsk = 0.1", "Did you mean max_risk"),
        ("max_risk = 0.1", r"max_risk under \[gate\]"),
        ("[gates]", "Did you mean gate"),
        ("[gate]\nmax_risk = 5", "max_risk should be less than or equal to 1"),
        ("[gate]\nmax_risk = nan", "max_risk should be"),
        ("[gate]\nknowledge_length = true", "knowledge_length should be a valid integer"),
        ("[gate]\nmax_risk = 0,05", "not valid TOML.*line 2"),
        ("[release]\ntime_precision = 'fortnight'", "time_precision must be one of"),
        ("[release]\nbounds = [49, 2, 48, 3]", "south below north"),
        ("[release]\ndays = 7", "start and days together"),
        ("[input]\ntimezone = 'Europe/Pari'", "Europe/Paris"),
        ("[release]\nstart = 9999-12-31\ndays = 7", "start should be less than"),
        ("[release]\nform = 'counts'\nmin_count = 3000000000", "min_count should be less than"),
        ("[gate]\nmax_risk = 1e-10", "max_risk should be greater than"),
        ("version = 99", "version 99 policy"),
    ],
)
def test_faults_are_named(load, text, message):
    with pytest.raises(PolicyError, match=message):
        load(text)


def test_the_digest_follows_meaning(load):
    assert load("# note\n[gate]\nmax_risk = 0.05\n[inbox]\nwatch = false").sha256 == Policy().sha256
    assert load("[gate]\nmax_risk = 0.06").sha256 != Policy().sha256
