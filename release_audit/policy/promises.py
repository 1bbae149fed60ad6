"""Refuses a policy that asks for a protection which its form does not give."""

from release_audit.core.errors import PolicyError
from release_audit.forms import form_named
from release_audit.forms.values import Shows
from release_audit.policy.loading import forms_with
from release_audit.settings import Gate, Inference, Policy

# A form without pseudonyms gives more than any rotation of them, and the other key only makes a declaration.
_HARMLESS = ("pseudonyms", "chosen_from_data")
_ASKING_NOTHING = (("h3_resolution", 12), ("pseudonyms", "per_release"))  # as `init` writes them


def unused(policy: Policy) -> list[str]:
    """What a policy sets that its form does not use."""
    keys = [
        key for key, value in policy.other_keys.items() if value is not False and (key, value) not in _ASKING_NOTHING
    ]
    return keys + ["attributes"] * (
        bool(policy.attributes) and Shows.TRACES not in form_named(policy.release.form).shows
    )


def check_given(policy: Policy) -> None:
    if unmet := ungiven(policy):
        lines = [f"  {key} {why}." for key, why in unmet.items()]
        heading = f'The policy asks for protection that form = "{policy.release.form}" would not give:'
        raise PolicyError("\n".join([heading, *lines, "Remove each such key, or choose a form that uses it."]))


def ungiven(policy: Policy) -> dict[str, str]:
    """Each key that asks for a protection in vain, and why."""
    release, form = policy.recorded, form_named(policy.release.form)
    in_vain = (key for key in unused(policy) if key not in (*_HARMLESS, "attributes"))
    unmet = {f"[release] {key}": f"is for {' and '.join(forms_with(key))}" for key in in_vain}
    if "h3_resolution" in release.model_dump(exclude_defaults=True) and release.resolution is None:
        unmet["[release] h3_resolution"] = "does not coarsen your own places or zones"
    if Shows.COUNTS not in form.shows:
        for key in ("max_membership_auc", "max_person_auc"):
            if getattr(policy.gate, key) != getattr(Gate(), key):
                unmet[f"[gate] {key}"] = "is for counts and flows"
    for key in (key for key, value in policy.inference if value != getattr(Inference(), key)):
        if Shows.NOISY_COUNTS in form.shows and policy.inference.places:
            unmet[f"[inference] {key}"] = "is not tested on a differentially private form"
        elif not policy.sensitive_column and (key == "min_l" or not policy.inference.places):
            lacking = "sensitive column" if key == "min_l" else "sensitive place or column"
            unmet[f"[inference] {key}"] = f"has no {lacking} to protect"
    return unmet
