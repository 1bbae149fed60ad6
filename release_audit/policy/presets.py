"""The commented policies that `init` writes."""

from importlib.resources import files
from string import Template

from release_audit.core.errors import PolicyError

PRESETS = {
    "public": """\
# For open release. The Ontario IPC's de-identification guidelines (2016) accept a maximum risk
# of 0.05 for sensitive data; four points single out most people (de Montjoye et al. 2013).
max_risk = 0.05                # everyone must hide in a crowd of at least 20
# max_mean_risk = 0.02         # a limit on the average over people, too
knowledge_length = 4           # how many facts about a person an attacker knows""",
    "contract": """\
# For release under a contract: the strict average of the Ontario IPC's de-identification
# guidelines (2016).
max_risk = 0.34                # everyone must hide in a crowd of at least 3
max_mean_risk = 0.075          # the limit on the average over people
knowledge_length = 2           # how many facts about a person an attacker knows""",
}


def preset_policy(preset: str) -> str:
    if preset not in PRESETS:
        raise PolicyError(f"There is no preset {preset!r}. Choose {' or '.join(PRESETS)}.")
    return Template((files(__package__) / "template.toml").read_text("utf-8")).substitute(gate=PRESETS[preset])
