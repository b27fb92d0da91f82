"""Questions to the user."""

import sys
from getpass import getpass
from typing import Annotated

from cyclopts import Parameter

from assay.cli.output import plain, warn

Yes = Annotated[bool, Parameter(alias="-y", help="Do not ask.")]


def confirmed(question: str) -> bool:
    """False where nobody answers."""
    print(f"{plain(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() in ("y", "yes"):
        return True
    warn("Nothing was done. In a script, pass --yes.")
    return False


def read_secret(what: str) -> str | None:
    """Never an argument, which the shell's history and the process list would show."""
    return (getpass(f"{what}: ") if sys.stdin.isatty() else sys.stdin.readline()).strip() or None
