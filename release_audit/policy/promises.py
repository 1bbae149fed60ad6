"""Refuses a policy that asks for a protection which its form does not give."""

from release_audit.core.errors import PolicyError
from release_audit.forms import form_named
from release_audit.forms.values import Shows
from release_audit.policy.loading import forms_with
from release_audit.settings import Gate, Inference, Policy

# A form without pseudonyms gives more than any rotation of them, and the other key only makes a declaration.
_HARMLESS = ("pseudonyms", "chosen_from_data")
_ASKING_NOTHING = (("h3_resolution", 12), ("pseudonyms", "per_release"))  # as `init` of 0.1 wrote them


def unused(policy: Policy) -> list[str]:
    """What a policy sets that its form does not use."""
    keys = [
        key for key, value in policy.other_keys.items() if value is not False and (key, value) not in _ASKING_NOTHING
    ]
    return keys + [section for section in unpublished(policy) if getattr(policy, section)]


def unpublished(policy: Policy) -> list[str]:
    """The sections that declare columns which the form does not have."""
    shows = form_named(policy.release.form).shows
    return [] if Shows.TRIPS in shows else ["measures"] if Shows.TRACES in shows else ["attributes", "measures"]


def check_given(policy: Policy) -> None:
    if policy.input.unit == "trip" and Shows.TRACES in form_named(policy.release.form).shows:
        raise PolicyError(
            f'With unit = "trip" there are no people to give pseudonyms to, so form = "{policy.release.form}" cannot '
            'be used. Set form = "trips" under [release].'
        )
    if unmet := ungiven(policy):
        lines = [f"  {key} {why}." for key, why in unmet.items()]
        heading = f'The policy asks for protection that form = "{policy.release.form}" would not give:'
        raise PolicyError("\n".join([heading, *lines, "Remove each such key, or choose a form that uses it."]))


def ungiven(policy: Policy) -> dict[str, str]:
    """Each key that asks for a protection in vain, and why."""
    release, form = policy.recorded, form_named(policy.release.form)
    in_vain = (key for key in unused(policy) if key not in (*_HARMLESS, "attributes", "measures"))
    unmet = {f"[release] {key}": f"is for {_listed([*forms_with(key)])}" for key in in_vain}
    asked = release.model_dump(exclude_defaults=True).get("h3_resolution")
    if asked is not None and ("h3_resolution", asked) not in _ASKING_NOTHING and release.resolution is None:
        unmet["[release] h3_resolution"] = "does not coarsen your own places or zones"
    if Shows.TRIPS in form.shows and policy.sensitive_column:
        unmet[f"[attributes.{policy.sensitive_column}] sensitive"] = "would be a category, which a row gives away"
    if Shows.COUNTS not in form.shows:
        for key in ("max_membership_auc", "max_person_auc"):
            if getattr(policy.gate, key) != getattr(Gate(), key):
                unmet[f"[gate] {key}"] = "is for counts, flows and trips"
    for key in (key for key, value in policy.inference if value != getattr(Inference(), key)):
        if Shows.NOISY_COUNTS in form.shows and policy.inference.places:
            unmet[f"[inference] {key}"] = "is not tested on a differentially private form"
        elif not policy.sensitive_column and (key == "min_l" or not policy.inference.places):
            lacking = "sensitive column" if key == "min_l" else "sensitive place or column"
            unmet[f"[inference] {key}"] = f"has no {lacking} to protect"
    return unmet


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
