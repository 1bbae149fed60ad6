"""The commands and their arguments."""

import os
import socket
import sys
from pathlib import Path
from typing import Annotated

import typer

from release_audit.cli import display, lifecycle
from release_audit.cli.options import ByOption, Extract, HomeOption, JsonOption, PolicyOption, ReasonOption
from release_audit.core.errors import HomeError, InputError
from release_audit.store.home import Home

app = typer.Typer(
    help="Decides whether mobility data may be released.",
    epilog="Exit status: 0 published or done, 4 held for approval, 3 blocked, 2 unusable input or policy, 1 crashed.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

app.add_typer(lifecycle.app)


@app.command()
def demo(home: HomeOption = None) -> None:
    """Generate a city, and show one release blocked and one published (in ./demo-home by default)."""
    from release_audit.cli.demo import run_demo

    raise typer.Exit(run_demo(Home.locate(home, default="demo-home")))


@app.command()
def init(
    preset: Annotated[str, typer.Option(help="The gate to start from: public or contract.")] = "public",
    trust_secret: Annotated[
        bool, typer.Option("--trust-secret", help="Confirm that an older home's secret.key is its original.")
    ] = False,
    home: HomeOption = None,
) -> None:
    """Create the home and a commented policy."""
    from release_audit.policy.presets import preset_policy

    place = Home.locate(home)
    if place.policy.exists() and place.policy.read_bytes() != preset_policy(preset).encode():
        if preset != "public":
            raise HomeError(f"{place.policy} already exists. Edit its [gate], or delete it to start from the preset.")
        display.say(f"Kept the existing {place.policy}.")
    place.initialise(preset)
    if trust_secret:
        from release_audit.store.integrity import check_home
        from release_audit.store.ledger import Ledger

        check_home(place, Ledger(place))  # A key that is known to be wrong stays refused.
        place.trust_secret()
    display.say(f"Policy: {place.policy}\nNext: release-audit run EXTRACT, or release-audit ui to watch {place.inbox}")


@app.command()
def run(
    extract: Extract,
    policy: PolicyOption = None,
    as_json: JsonOption = False,
    restore: Annotated[bool, typer.Option("--restore", help="Write its release again, if that was deleted.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Give the verdict and report, but publish, charge and use up nothing.")
    ] = False,
    replaces: Annotated[
        str | None, typer.Option(metavar="RELEASE", help="The release that it corrects. Needs --reason.")
    ] = None,
    reason: ReasonOption = None,
    by: ByOption = None,
    home: HomeOption = None,
) -> None:
    """Audit one extract, and publish it if it passes."""
    from release_audit.cli.audit import audit_and_show, try_and_show
    from release_audit.gate.correction import correction_of
    from release_audit.store.acts import Signed
    from release_audit.store.ledger import Ledger

    place, signed = Home.locate(home), Signed.of(by, reason)
    if dry_run and restore:
        raise InputError("--dry-run writes no release, so it cannot --restore one.")
    if replaces is None and not dry_run and (by or reason):
        raise InputError("--by and --reason go with --replaces or --dry-run.")
    correction = None if replaces is None else correction_of(Ledger(place.require()), replaces, signed)
    if dry_run:
        raise typer.Exit(try_and_show(place, extract, policy, as_json, signed, correction))
    raise typer.Exit(audit_and_show(place, extract, policy, as_json, restore, correction))


@app.command()
def suggest(
    extract: Extract,
    policy: PolicyOption = None,
    as_json: JsonOption = False,
    apply: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Write that suggestion into the policy.")
    ] = None,
    home: HomeOption = None,
) -> None:
    """List forms of an extract that would pass, the most useful first."""
    from release_audit.cli.suggest import apply_and_show, suggest_and_show

    if apply and as_json:
        raise InputError("--apply prints no JSON. Run suggest --json first, and then apply a number from it.")
    if apply:
        apply_and_show(Home.locate(home), extract, policy, apply)
    elif not suggest_and_show(Home.locate(home), extract, policy, as_json).suggestions:
        raise typer.Exit(display.BLOCKED)


@app.command()
def ui(
    port: Annotated[int, typer.Option(min=1, max=65_535, help="The port on 127.0.0.1.")] = 3000,
    home: HomeOption = None,
) -> None:
    """Start Dagster's UI, and the daemon that audits new files in inbox/."""
    from release_audit.defs.instance import open_instance
    from release_audit.defs.schedule import check_schedule
    from release_audit.policy.loading import load_policy

    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise InputError(
            f"Cannot use port {port}: {os.strerror(error.errno or 0)}. Choose another with --port."
        ) from None
    place = Home.locate(home)
    open_instance(place).dispose()
    check_schedule(load_policy(place.policy))  # While the steward is still at the terminal.
    display.say(f"Open http://127.0.0.1:{port}, and put extracts in {place.inbox}. Ctrl-C stops.")
    os.chdir(place.dagster)
    settings = {"DAGSTER_HOME": str(place.dagster), "RELEASE_AUDIT_HOME": str(place.root)}
    arguments = ["dev", "--host", "127.0.0.1", "--port", str(port), "-w", "workspace.yaml", "--log-level", "warning"]
    os.execve(
        sys.executable,
        [sys.executable, "-W", "ignore:Function `dev_command`", "-m", "dagster", *arguments],
        os.environ | settings,
    )


@app.command()
def verify(
    folder: Annotated[Path, typer.Argument(metavar="RELEASE_FOLDER", help="A published folder, or a copy of one.")],
    home: HomeOption = None,
) -> None:
    """Check a published folder against its manifest and, if there is a home, its ledger."""
    from release_audit.gate.verify import verify_release
    from release_audit.gate.withdraw import fate_of
    from release_audit.store.ledger import Ledger

    place, is_named = Home.locate(home), home or os.environ.get("RELEASE_AUDIT_HOME")
    ledger = Ledger(place.require()) if is_named or place.exists() else None
    if problems := verify_release(folder, ledger):
        display.say("\n".join([f"{folder} is not as it was published:", *(f"  {line}" for line in problems)]), "red")
        raise typer.Exit(display.BLOCKED)
    if ledger is None:
        display.say(f"{folder} matches its manifest.", "green")
        display.say(
            "There is no home here, so no ledger was checked. Only its publisher can say that the manifest is "
            "theirs, and that the release still stands."
        )
    elif fate := fate_of(folder, ledger):
        display.say(f"{folder} matches its manifest and the ledger, but was {fate}. Do not use it.", "red")
        raise typer.Exit(display.BLOCKED)
    else:
        display.say(f"{folder} is as it was published: it matches its manifest and the ledger.", "green")


@app.command()
def history(as_json: JsonOption = False, home: HomeOption = None) -> None:
    """List past verdicts, who did what and why, and the privacy budget."""
    from release_audit.cli.history import show_history
    from release_audit.store.ledger import Ledger

    place = Home.locate(home).require()
    show_history(place, Ledger(place), as_json)


@app.command()
def purge(home: HomeOption = None) -> None:
    """Delete person-level working data. Verdicts, reports, the budget and what later checks need are kept."""
    from release_audit.gate.purge import purge
    from release_audit.store.ledger import Ledger

    place = Home.locate(home).require()
    files, size, kept, linked = purge(place, Ledger(place))
    display.say(f"Deleted {files:,} working files ({size / 1e6:,.1f} MB). Your extracts, in inbox/ too, are untouched.")
    if kept:
        display.say("Later checks need these, which hold people's data under keyed hashes of their ids:")
        display.say("\n".join(f"  {path}" for path in kept))
    if linked:
        display.say("These are links, which were not followed. What they lead to may hold people's data:")
        display.say("\n".join(f"  {path}" for path in linked))
