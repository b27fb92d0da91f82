"""`assay reports`."""

import time
from typing import Any

from cyclopts import App

from assay.cli.client import DEFAULT, Client, choose
from assay.cli.options import Evaluation, Fields, Since, Until, period, with_fields
from assay.cli.output import Column, say, time_column, warn
from assay.cli.subscriptions import NOWHERE, Name, RecipientOptions, SubscriptionCommands
from assay.errors import InvalidInput, NotFound

app = App(name="reports")

_POLL_SECONDS = 1
_SCHEDULES = {"daily": "FREQ=DAILY", "weekly": "FREQ=WEEKLY;BYDAY=MO", "monthly": "FREQ=MONTHLY;BYMONTHDAY=1"}


def _when(report: dict[str, Any]) -> str:
    if report["frequency"] == "scheduled":
        return f"{report['rrule']}, next at {report['next_delivery_date'] or 'no time'}"
    return f"every {report['trigger_threshold']:,} results"


_reports = SubscriptionCommands("report", "llm_analytics/evaluation_reports/", _when)
_reports.add_commands(app)


@app.command
def create(
    evaluation: Evaluation,
    /,
    *,
    schedule: str | None = None,
    every: int | None = None,
    name: str | None = None,
    to: RecipientOptions = NOWHERE,
    fields: Fields = None,
    client: Client = DEFAULT,
) -> None:
    """Add a report to an evaluation.

    Parameters
    ----------
    schedule
        daily, weekly, monthly, or an RRULE such as 'FREQ=WEEKLY;BYDAY=FR;BYHOUR=16'.
    every
        Send it after so many new results.
    """
    if bool(schedule) == (every is not None):
        raise InvalidInput("Give either --schedule or --every.")
    body: dict[str, Any] = {"name": name, "delivery_targets": to.fields(client)}
    if schedule:
        body |= {"frequency": "scheduled", "rrule": _SCHEDULES.get(schedule.lower(), schedule)}
    else:
        body |= {"frequency": "every_n", "trigger_threshold": every}
    _reports.create(client, evaluation, with_fields(body, fields))


@app.command
def delete(report: Name, /, *, client: Client = DEFAULT) -> None:
    """Delete a report. Its runs stay."""
    client.patch(_reports.path_of(client, report), deleted=True)
    client.show_done("Deleted.")


@app.command
def generate(
    report: Name, /, *, since: Since | None = None, until: Until = None, client: Client = DEFAULT
) -> None:
    """Write a report now, send it to its targets, and print it."""
    path = _reports.path_of(client, report)
    run = client.post(f"{path}generate/", **period(since, until))
    while run["content"] is None and run["delivery_status"] == "pending":
        time.sleep(_POLL_SECONDS)
        run = client.get(f"{path}runs/{run['id']}/")
    client.show(run, _print_run)


@app.command
def runs(report: Name, /, *, limit: int = 10, client: Client = DEFAULT) -> None:
    """List a report's runs, newest first."""
    columns: dict[str, Column] = {
        "Written": time_column("created_at"),
        "Delivery": "delivery_status",
        "Id": "id",
        "Title": lambda run: run["content"] and run["content"]["title"],
    }
    page = client.get(f"{_reports.path_of(client, report)}runs/", limit=limit)
    client.show_page(page, columns)


@app.command
def read(report: Name, run: str | None = None, /, *, client: Client = DEFAULT) -> None:
    """Print a run of a report, by default the newest."""
    path = f"{_reports.path_of(client, report)}runs/"
    if not (found := client.all(path) if run else client.get(path, limit=1)["results"]):
        raise NotFound("This report has not run yet. `assay reports generate` writes it now.")
    client.show(choose(found, run or found[0]["id"], "run"), _print_run)


def _print_run(run: dict[str, Any]) -> None:
    from assay.reports.channels.mail import plain_text
    from assay.reports.content import Content

    if run["content"]:
        say(plain_text(Content.parse(run["content"])))
    warn(" ".join([f"Delivery: {run['delivery_status']}.", *run["delivery_errors"]]))
