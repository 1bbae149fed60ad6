"""The arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

HomeOption = Annotated[
    Path | None, typer.Option("--home", help="The home folder. Default: RELEASE_AUDIT_HOME, else ./audit-home.")
]
Extract = Annotated[
    Path, typer.Argument(help="A CSV, Parquet, JSON Lines or xlsx file, a folder of parts, or the key of an extract.")
]
PolicyOption = Annotated[Path | None, typer.Option("--policy", help="A policy to use in place of the home's.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, to standard output.")]
ByOption = Annotated[
    str | None, typer.Option("--by", metavar="NAME", help="Your name, for the ledger. Default: your account's.")
]
ReasonOption = Annotated[str | None, typer.Option("--reason", metavar="TEXT", help="Why, for the ledger.")]
