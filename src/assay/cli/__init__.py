"""The `assay` command. A command's module is imported only when it is used, which keeps `--help` quick."""

import os
import sys
from collections.abc import Sequence

from cyclopts import App, Group, Parameter

from assay.cli.output import warn
from assay.errors import AssayError

_COMMANDS = {
    "Run": [
        ("serve", "serve:serve", "Start the server."),
    ],
    "Data": [
        ("import", "importing:import_files", "Import events or chat logs from files."),
        ("dump", "dumping:dump", "Write events or results as JSON Lines."),
        ("erase", "erasing:erase", "Delete a user's or a trace's events for good."),
    ],
}

CHECK_FAILED, BAD_INPUT, SERVER_FAILED, NOT_ALLOWED = 1, 2, 3, 4

app = App(
    name="assay",
    help="Evaluate an LLM application's live traffic.",
    help_format="plaintext",
    default_parameter=Parameter(negative=""),
    result_action="return_int_as_exit_code_else_zero",
)
for _position, (_title, _commands) in enumerate(_COMMANDS.items()):
    _group = Group(_title, sort_key=_position)
    for _order, (_name, _target, _help) in enumerate(_commands):
        app.command(f"assay.cli.{_target}", name=_name, help=_help, group=_group, sort_key=_order)


def run(arguments: Sequence[str] | None = None) -> int:
    """The exit code."""
    from cyclopts import CycloptsError

    try:
        return int(app(arguments, exit_on_error=False))
    except CycloptsError:
        return BAD_INPUT
    except AssayError as failure:
        warn(f"assay: {failure.detail}")
        return (
            SERVER_FAILED
            if failure.status >= 500
            else NOT_ALLOWED
            if failure.status in (401, 403)
            else BAD_INPUT
        )
    except BrokenPipeError:
        # A reader such as `head` has seen enough. Python would complain when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as failure:
        warn(f"assay: {failure.filename}: {failure.strerror}." if failure.filename else f"assay: {failure}")
        return BAD_INPUT


def main() -> None:
    sys.exit(run())
