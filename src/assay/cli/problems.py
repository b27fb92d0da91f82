"""`assay problems`: damage, a full disk, and whatever else waits for an operator."""

from typing import Any

from cyclopts import App

from assay.cli import CHECK_FAILED
from assay.cli.asking import Yes, confirmed
from assay.cli.client import DEFAULT, Client
from assay.cli.output import say, warn
from assay.wording import plural

app = App(name="problems")


@app.command(name="list")
def list_(*, all: bool = False, client: Client = DEFAULT) -> None:
    """Say what happened, what is lost and the way back.

    Parameters
    ----------
    all
        Acknowledged problems too.
    """
    reply = client.get("problems/", include_acknowledged=all)
    client.show(reply, lambda _: show_problems(reply["results"]))


@app.command
def acknowledge(*keys: str, yes: Yes = False, client: Client = DEFAULT) -> int:
    """Stop showing problems. A damaged part is taken out of its table, and its files are kept.

    Parameters
    ----------
    keys
        As listed. Without any, all that are listed.
    """
    chosen = list(keys)
    if not chosen:
        problems = client.get("problems/")["results"]
        if not problems:
            client.show_done("No problems.")
            return 0
        if not yes and not _agrees([each["detail"] for each in problems], "Acknowledge all of this?"):
            return CHECK_FAILED
        chosen = [each["key"] for each in problems]
    client.post("problems/acknowledge/", keys=chosen)
    client.show_done(f"Acknowledged: {len(chosen)}.")
    return 0


@app.command
def discard(*, yes: Yes = False, client: Client = DEFAULT) -> int:
    """Delete ClickHouse's detached parts, and the results of lost events. No erasure reaches their text."""
    if not yes:
        found = client.post("problems/discard/", dry_run=True)
        lines = found["folders"]
        if found["results"]:
            lines.append(f"{plural(found['results'], 'result')} of events that are lost")
        if lines and not _agrees(lines, "Delete these? This cannot be undone."):
            return CHECK_FAILED
    reply = client.post("problems/discard/")
    told = f"Detached parts deleted: {len(reply['folders'])}. Results of lost events: {reply['results']:,}."
    client.show(reply, lambda _: say(told))
    return 0


def show_problems(problems: list[dict[str, Any]]) -> None:
    if not problems:
        say("No problems.")
    for problem in problems:
        state = "Acknowledged" if problem["acknowledged_at"] else "Problem"
        say(f"{state}: {problem['key']}", "bold")
        say(f"  {problem['detail']}")


def _agrees(lines: list[str], question: str) -> bool:
    for line in lines:
        warn(line)
    return confirmed(question)
