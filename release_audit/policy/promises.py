"""Refuses a policy that asks for a protection which its form does not give."""

from release_audit.core.errors import PolicyError
from release_audit.forms import FORMS, form_named
from release_audit.forms.form import Shows
from release_audit.settings import Gate, Inference, Policy, Release

# A form without pseudonyms gives more than any rotation of them, and the other key only makes a declaration.
_HARMLESS = ("pseudonyms", "chosen_from_data")
# At its default any other key asks for nothing, but these ask for noise or rectangles at any value.
_ALWAYS_ASKING = ("epsilon", "delta", "mechanism", "cell_m", "partitioning", "max_location_probability")


def check_given(policy: Policy) -> None:
    if unmet := ungiven(policy):
        lines = [f"  {key} {why}." for key, why in unmet.items()]
        heading = f'The policy asks for protection that form = "{policy.release.form}" would not give:'
        raise PolicyError("\n".join([heading, *lines, "Remove each such key, or choose a form that uses it."]))


def ungiven(policy: Policy) -> dict[str, str]:
    """Each key that asks for a protection in vain, and why."""
    release, form, unmet = policy.release, form_named(policy.release.form), {}
    for key, value in release:
        asks = value != Release.model_fields[key].default or key in release.model_fields_set & {*_ALWAYS_ASKING}
        if asks and key not in (*form.all_keys, *_HARMLESS):
            others = " and ".join(name for name in FORMS if key in form_named(name).keys)
            unmet[f"[release] {key}"] = f"is for {others}"
        elif asks and key == "h3_resolution" and (policy.own_places or release.zones):
            unmet[f"[release] {key}"] = "does not coarsen your own places or zones"
        elif asks and key == "series" and not release.suppress:
            unmet[f"[release] {key}"] = "needs suppress = true"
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
