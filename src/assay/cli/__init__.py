"""The `assay` command. A command's module is imported only when it is used, which keeps `--help` quick."""

import os
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Group, Parameter

from assay.cli.output import warn
from assay.errors import AssayError

_COMMANDS = {
    "Run": [
        ("serve", "serve:serve", "Start the server."),
        ("demo", "demo:demo", "Start a server with sample traffic, to look around."),
        ("problems", "problems:app", "List and acknowledge damage, a full disk and other problems."),
        ("mcp", "mcp:mcp", "Speak MCP over stdio, as a bridge to a running server."),
    ],
    "Evaluate": [
        ("evaluations", "evaluations:app", "List, create, edit and try evaluations, and read their results."),
        ("templates", "templates:app", "Start from a ready-made evaluation."),
        ("backfills", "backfills:app", "Score earlier traffic."),
        ("labels", "labels:app", "Record people's verdicts, and measure an evaluator against them."),
        ("hog", "hog:app", "Run Hog on this machine, with no server."),
    ],
    "Investigate": [
        ("status", "results:status", "Show every evaluation's pass rate."),
        ("diagnose", "results:diagnose", "Say whether a pass rate changed, when, and why."),
        ("trace", "traces:trace", "Show a trace, or list the newest."),
        ("explain", "results:explain", "Say what happened to one generation under each evaluation."),
        ("sql", "sql:sql", "Run HogQL."),
        ("reports", "reports:app", "Send recurring reports by e-mail, Slack or webhook."),
        ("alerts", "alerts:app", "Be told when an evaluation drops, falls silent or skips."),
    ],
    "As code": [
        ("export", "as_code:export", "Write evaluations as YAML and .hog files."),
        ("apply", "as_code:apply", "Make evaluations match files, or PostHog's JSON."),
        ("check", "check:check", "Exit with 1 if a pass rate is under a bound."),
    ],
    "Data": [
        ("import", "importing:import_files", "Import events or chat logs from files."),
        ("dump", "dumping:dump", "Write events or results as JSON Lines."),
        ("erase", "erasing:erase", "Delete a user's or a trace's events for good."),
        ("backup", "backup:backup", "Save everything that a running server holds."),
        ("restore", "backup:restore", "Fill a new data folder, or empty databases, from a backup."),
        ("go-live", "backup:go_live", "Let a restored server send reports and call models."),
        ("set-aside", "set_aside:app", "List, retry or discard requests that could not be stored."),
    ],
    "Set up": [
        ("keys", "keys:app", "Create, list and revoke API keys, and replace a lost one."),
        ("sign-in", "keys:sign_in", "Print a link that signs a browser in, once."),
        ("projects", "projects:app", "List, create and set up projects."),
        ("providers", "providers:app", "Add and validate the keys of model providers."),
        ("approval", "projects:approval", "Let evaluated text go to a model, or stop it."),
        ("spending", "providers:spending", "Show what model calls cost today."),
        ("slack", "alerts:slack", "Connect a Slack workspace, for reports and alerts."),
        ("completion", "completion:completion", "Print or install the shell's completion script."),
    ],
}

CHECK_FAILED = 1
BAD_INPUT = 2
SERVER_FAILED = 3
NOT_ALLOWED = 4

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
    try:
        return int(app(arguments, exit_on_error=False))
    except CycloptsError:
        return BAD_INPUT
    except AssayError as failure:
        warn(f"assay: {failure.detail}")
        if failure.status in (401, 403):
            return NOT_ALLOWED
        return SERVER_FAILED if failure.status >= 500 else BAD_INPUT
    except BrokenPipeError:
        # A reader such as `head` has seen enough. Python would complain when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as failure:
        warn(f"assay: {failure.filename}: {failure.strerror}." if failure.filename else f"assay: {failure}")
        return BAD_INPUT


def main() -> None:
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    sys.exit(run())
