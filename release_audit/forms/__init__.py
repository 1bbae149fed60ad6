"""The forms of release. Each name is a module here that defines `FORM`, and is loaded only when a policy uses it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from release_audit.forms.form import Form

FORMS = ("trajectories", "cloaked", "counts", "flows", "trips", "density", "synthetic_trips")


def form_named(name: str) -> "Form[Any]":
    form: Form[Any] = import_module(f"{__name__}.{name}").FORM
    return form
