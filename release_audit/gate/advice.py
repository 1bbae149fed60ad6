"""What to do after a verdict, as whole commands."""

import shlex
from pathlib import Path

from release_audit.store.home import Home
from release_audit.store.ledger import Ledger
from release_audit.store.verdict import Verdict


def next_step(home: Home, verdict: Verdict, policy_file: Path | None = None) -> str:
    """Commands are in backticks, and work from any folder."""
    if verdict.passed:
        return f"The release goes to `published/{verdict.folder}`, and may be shared."
    if verdict.folder in Ledger(home).releases():
        return f"The release `published/{verdict.folder}` was made earlier. It stays as it is, and no other can follow."
    again = command("run", home, verdict.extract, policy_file)
    if not verdict.another_form_may_pass:
        return f"Deal with the reason above, then audit again with {again}."
    return (
        f"Run {command('suggest', home, verdict.extract, policy_file)} to see forms that would pass, and what each "
        f"costs. Put one in the policy, then audit again with {again}."
    )


def command(name: str, home: Home, extract: str, policy_file: Path | None = None, *more: str) -> str:
    policy = ["--policy", str(policy_file.absolute())] if policy_file else []
    return f"`{shlex.join(['release-audit', name, extract, '--home', str(home.root), *policy, *more])}`"
