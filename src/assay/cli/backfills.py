"""`assay backfills`."""

import sys
import time
from typing import Annotated, Any

from cyclopts import App, Parameter

from assay.cli import CHECK_FAILED
from assay.cli.asking import Yes, confirmed
from assay.cli.client import DEFAULT, Client, choose
from assay.cli.options import Evaluation, Since, Until, Where, conditions, period
from assay.cli.output import Column, plain, say, time_column, warn
from assay.errors import NotFound
from assay.wording import dollars, plural

app = App(name="backfills")

Rerun = Annotated[bool, Parameter(help="Also score what has a verdict already.")]
_POLL_SECONDS = 0.5


@app.command
def estimate(
    evaluation: Evaluation,
    /,
    *,
    since: Since = "7d",
    until: Until = None,
    where: Where = None,
    rerun: Rerun = False,
    client: Client = DEFAULT,
) -> None:
    """Say how much a backfill would score, and what that would cost."""
    plan = _plan(since, until, where, rerun)
    reply = client.post(client.evaluation_path(evaluation, "backfills/estimate/"), **plan)
    client.show(reply, lambda _: say(_describe(reply)))


@app.command
def start(
    evaluation: Evaluation,
    /,
    *,
    since: Since = "7d",
    until: Until = None,
    where: Where = None,
    rerun: Rerun = False,
    yes: Yes = False,
    detach: bool = False,
    client: Client = DEFAULT,
) -> int:
    """Start a backfill and follow it. It asks first if it costs money, and goes on if you leave.

    Parameters
    ----------
    detach
        Return once it has started.
    """
    path = client.evaluation_path(evaluation, "backfills/")
    plan = _plan(since, until, where, rerun)
    expected = client.post(f"{path}estimate/", **plan)
    warn(_describe(expected))
    has_work = expected["total_units"] or expected["unstored_events"]
    is_free = expected["estimated_cost_usd"] == 0 or not has_work
    if not (is_free or yes or confirmed("Start?")):
        return CHECK_FAILED
    backfill = client.post(path, **plan)
    return _show(client, backfill) if detach else _follow(client, path, backfill)


@app.command(name="list")
def list_(evaluation: Evaluation, /, *, client: Client = DEFAULT) -> None:
    """List an evaluation's backfills, newest first."""
    columns: dict[str, Column] = {"Started": time_column("created_at"), "Progress": _progress, "Id": "id"}
    client.show_list(client.all(client.evaluation_path(evaluation, "backfills/")), columns)


@app.command
def watch(evaluation: Evaluation, id: str | None = None, /, *, client: Client = DEFAULT) -> int:
    """Follow a backfill, by default the newest, until it ends. Exits with 1 unless it completes."""
    path = client.evaluation_path(evaluation, "backfills/")
    return _follow(client, path, _find(client, path, id))


@app.command
def cancel(evaluation: Evaluation, id: str | None = None, /, *, client: Client = DEFAULT) -> int:
    """Stop a backfill, by default the newest. What it has scored stays."""
    path = client.evaluation_path(evaluation, "backfills/")
    return _show(client, client.post(f"{path}{_find(client, path, id)['id']}/cancel/"))


def _plan(since: str, until: str | None, where: list[str] | None, rerun: bool) -> dict[str, Any]:
    window = period(since, until, ("window_start", "window_end"))
    return window | {"conditions": conditions(where), "rerun_existing": rerun}


def _find(client: Client, path: str, id: str | None) -> dict[str, Any]:
    if not (backfills := client.all(path)):
        raise NotFound("This evaluation has no backfill.")
    return choose(backfills, id or backfills[0]["id"], "backfill")


def _follow(client: Client, path: str, backfill: dict[str, Any]) -> int:
    while backfill["status"] == "running":
        _overwrite(_progress(backfill))
        time.sleep(_POLL_SECONDS)
        backfill = client.get(f"{path}{backfill['id']}/")
    _overwrite("")
    _show(client, backfill)
    return 0 if backfill["status"] == "completed" else CHECK_FAILED


def _overwrite(line: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\x1b[K{plain(line)}", end="", file=sys.stderr, flush=True)


def _show(client: Client, backfill: dict[str, Any]) -> int:
    client.show(backfill, lambda _: say(_progress(backfill)))
    return 0


def _progress(backfill: dict[str, Any]) -> str:
    done = f"{backfill['dispatched_count']:,} of {backfill['total_count']:,} scored"
    return f"{backfill['status'].capitalize()}: {done}. {backfill['status_detail'] or ''}".strip()


def _describe(estimate: dict[str, Any]) -> str:
    told = f"To score: {to_score(estimate)}. Scored already: {estimate['already_evaluated_units']:,}."
    if unstored := estimate["unstored_events"]:
        told += f" Not stored yet: {plural(unstored, 'accepted event')}, which the backfill also covers."
    return told


def to_score(estimate: dict[str, Any]) -> str:
    about = "" if estimate["exact"] else "about "
    cost = estimate["estimated_cost_usd"]
    units = plural(estimate["total_units"], estimate["unit"])
    return f"{about}{units}, cost {'unknown' if cost is None else dollars(cost)}"
