"""`assay hog`: Hog on this machine, with no server."""

import json as json_module
from typing import TYPE_CHECKING, Any

from cyclopts import App

from assay.cli import CHECK_FAILED
from assay.cli.files import File, read_objects, read_text
from assay.cli.output import print_json, say, warn
from assay.errors import InvalidInput
from assay.evaluations.kinds import DEFAULT_KIND, KINDS, Kind, TargetKind

if TYPE_CHECKING:
    from assay.events.event import Event
    from assay.hog import Program

app = App(name="hog")


@app.command
def run(
    file: File,
    /,
    *,
    events: File | None = None,
    globals: File | None = None,
    target: TargetKind = DEFAULT_KIND,
    json: bool = False,
) -> int:
    """Run a program, and print what it prints and returns. Exits with 1 if it fails while running.

    Parameters
    ----------
    file
        A .hog file, or - for standard input.
    events
        JSON with an event or several. The program runs on each, with the globals of an evaluation.
    globals
        A JSON object whose keys are the globals.
    target
        For a trace or session, the program runs once, on all the events.
    json
        Print each run as {result, stdout, error}.
    """
    from assay import hog

    if events and globals:
        raise InvalidInput("Give --events or --globals, not both.")
    known, runs = _on_events(read_objects(events), KINDS[target]) if events else _on_globals(globals)
    try:
        program = hog.compile(read_text(file), globals=known)
    except hog.HogError as failure:
        lacks_globals = "global" in failure.message and not (events or globals)
        hint = "\nGlobals come from --events or --globals." if lacks_globals else ""
        raise InvalidInput(f"{file}: {failure}\n{failure.excerpt}{hint}") from None
    outcomes = [_run(program, options) for options in runs]
    for outcome in outcomes:
        print_json(outcome) if json else _show(outcome, file)
    return CHECK_FAILED if any(outcome["error"] for outcome in outcomes) else 0


def _on_globals(path: File | None) -> tuple[list[str], list[dict[str, Any]]]:
    scopes = read_objects(path) if path else [{}]
    return [name for scope in scopes for name in scope], [{"globals": scope} for scope in scopes]


def _on_events(given: list[dict[str, Any]], kind: Kind) -> tuple[list[str], list[dict[str, Any]]]:
    from assay.evaluators.hog_globals import GLOBALS
    from assay.evaluators.protocol import TIME_LIMIT
    from assay.evaluators.target import Target

    events = [_event(fields, kind) for fields in given]
    if kind.is_group:
        events.sort(key=lambda event: event.timestamp)
        first = events[0]
        targets = [Target(kind.name, kind.id_of(first) or first.uuid, first, events)]
    else:
        targets = [Target(kind.name, event.uuid, event, [event]) for event in events]
    return list(GLOBALS[kind.name]), [
        {"globals": each.hog_globals, "now": each.event.timestamp, "seed": each.id, "time_limit": TIME_LIMIT}
        for each in targets
    ]


def _event(fields: dict[str, Any], kind: Kind) -> "Event":
    from assay.capture.posthog import Refusal, read_event
    from assay.times import now_micros

    if "properties" not in fields:
        raise InvalidInput('Give each event as {"properties": {"$ai_input": ...}}, or use --globals.')
    event = read_event({"event": kind.trigger} | fields, now_micros())
    if isinstance(event, Refusal):
        raise InvalidInput(event.detail)
    return event


def _run(program: "Program", options: dict[str, Any]) -> dict[str, Any]:
    from assay import hog

    try:
        finished = program.run(**options)
    except hog.HogError as failure:
        printed = failure.stdout if isinstance(failure, hog.HogRuntimeError) else []
        return {"result": None, "stdout": printed, "error": f"{failure}\n{failure.excerpt}"}
    return {"result": finished.result, "stdout": finished.stdout, "error": None}


def _show(outcome: dict[str, Any], file: File) -> None:
    for line in outcome["stdout"]:
        say(line)
    if outcome["error"]:
        warn(f"{file}: {outcome['error']}")
    else:
        say(json_module.dumps(outcome["result"], ensure_ascii=False), "bold")
