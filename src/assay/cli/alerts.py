"""`assay alerts` and `assay slack`."""

from typing import Any, Literal

from cyclopts import App

from assay.cli.asking import read_secret
from assay.cli.client import DEFAULT, Client, choose
from assay.cli.options import Evaluation, Fields, with_fields
from assay.cli.output import Column, moment, say, table
from assay.cli.subscriptions import NOWHERE, Subscriptions, Targets, Which

app = App(name="alerts", help="Be told when an evaluation drops, falls silent or skips.")
slack = App(name="slack", help="Connect a Slack workspace, for reports and alerts.")


def _when(alert: dict[str, Any]) -> str:
    bounds = [
        f"{alert[name]:g}{unit}"
        for name, unit in (("threshold", "%"), ("silence_minutes", " minutes"))
        if alert[name] is not None
    ]
    return " ".join([alert["kind"], *bounds])


_alerts = Subscriptions("alert", "llm_analytics/evaluation_alerts/", _when)
_alerts.add_commands(app)


@app.command
def create(
    evaluation: Evaluation,
    /,
    *,
    kind: Literal["drop", "below", "silence", "skips"] = "drop",
    threshold: float | None = None,
    minutes: int | None = None,
    name: str | None = None,
    to: Targets = NOWHERE,
    fields: Fields = None,
    client: Client = DEFAULT,
) -> None:
    """Add an alert to an evaluation.

    Parameters
    ----------
    kind
        A real drop of the pass rate, a rate below a bound, no results for a while, or rising skips.
    threshold
        In per cent, for below and skips.
    minutes
        For silence.
    """
    body = {"kind": kind, "threshold": threshold, "silence_minutes": minutes, "name": name}
    _alerts.create(client, evaluation, with_fields(body | {"delivery_targets": to.fields(client)}, fields))


@app.command
def delete(alert: Which, /, *, client: Client = DEFAULT) -> None:
    """Delete an alert and its events."""
    client.delete(_alerts.path_of(client, alert))
    client.show({"deleted": alert}, lambda _: say("Deleted."))


@app.command
def events(alert: Which, /, *, limit: int = 10, client: Client = DEFAULT) -> None:
    """List when an alert fired and recovered, newest first."""
    columns: dict[str, Column] = {"When": moment("created_at"), "What": "kind", "Delivery": "delivery_status"}
    columns["Title"] = lambda event: event["content"] and event["content"]["title"]
    page = client.get(f"{_alerts.path_of(client, alert)}events/", limit=limit)
    client.show(page, lambda _: table(page["results"], columns))


@slack.command(name="list")
def list_workspaces(*, client: Client = DEFAULT) -> None:
    """List the connected workspaces."""
    client.show(
        client.all("integrations/"), lambda rows: table(rows, {"Id": "id", "Workspace": "display_name"})
    )


@slack.command
def connect(*, client: Client = DEFAULT) -> None:
    """Connect a workspace. Its bot token, with chat:write, is asked for or read from standard input."""
    connected = client.post("integrations/", bot_token=read_secret("The bot token"))
    client.show(connected, lambda _: say(f"Connected to {connected['display_name']}."))


@slack.command
def disconnect(workspace: str, /, *, client: Client = DEFAULT) -> None:
    """Disconnect the workspace of this name or id."""
    named = [each | {"name": each["display_name"]} for each in client.all("integrations/")]
    client.delete(f"integrations/{choose(named, workspace, 'workspace')['id']}/")
    client.show({"disconnected": workspace}, lambda _: say("Disconnected."))
