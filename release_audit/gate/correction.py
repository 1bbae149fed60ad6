"""A release that takes the place of an earlier one. It may repeat that period, if the difference exposes nobody."""

from collections.abc import Sequence

from release_audit.core.errors import InputError
from release_audit.core.periods import Span, common
from release_audit.forms.form import ExactForm
from release_audit.gate.case import Case, Correction
from release_audit.gate.withdraw import release_named
from release_audit.store.acts import Signed
from release_audit.store.ledger import Ledger, Releases


def correction_of(ledger: Ledger, replaces: str, signed: Signed) -> Correction:
    if not signed.reason:
        raise InputError("A correction needs a reason. Give it with --reason.")
    return Correction(release_named(ledger.releases(), replaces).folder, signed)


def check_correction(case: Case, releases: Releases) -> None:
    """Refuse one that cannot work, before anything is charged for it."""
    folder = case.extract if isinstance(case.form, ExactForm) else None
    if objections := correction_objections(case, releases, folder):
        raise InputError(objections[0])


def correction_objections(
    case: Case, releases: Releases, folder: str | None, spans: Sequence[Span] | None = None
) -> list[str]:
    if not case.correction:
        return []
    old = case.correction.replaces
    if old not in releases:
        return ["This home has no such release to replace. `release-audit history` lists those that it has."]
    if folder in releases and releases[folder].supersedes != old:
        return [f"This extract is already published as {folder}. A correction needs a corrected extract."]
    newer = next((each for each in releases.values() if each.supersedes == old), None)
    if newer and (newer.folder != folder if folder else newer.extract != case.extract):
        return [f"{old} has already been replaced by {newer.folder}. Name that release instead."]
    if spans is not None and not common(spans, releases[old].covered):
        return [f"It covers none of the period of {old}, and so is no correction of it."]
    return []


def superseded_by(case: Case, releases: Releases, folder: str) -> list[str]:
    """The release that this one replaces, then the one that that replaced, and so on."""
    old = releases[folder].supersedes if folder in releases else case.correction and case.correction.replaces
    chain = []
    while old and old in releases:
        chain.append(old)
        old = releases[old].supersedes
    return chain
