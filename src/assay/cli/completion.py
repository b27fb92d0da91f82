"""`assay completion`."""

from typing import Literal

from assay.cli import app
from assay.cli.output import say


def completion(shell: Literal["bash", "zsh", "fish"], /, *, install: bool = False) -> None:
    """Print the shell's completion script.

    Parameters
    ----------
    install
        Write it where the shell looks for it, and add it to the shell's start-up file if that is needed.
    """
    if install:
        say(f"Wrote {app.install_completion(shell=shell)}. It works in new shells.")
    else:
        print(app.generate_completion(shell=shell))
