"""`assay alerts` and `assay slack`."""

from typing import Any, Literal

from cyclopts import App

from assay.cli.asking import read_secret
from assay.cli.client import DEFAULT, Client, choose
from assay.cli.options import Evaluation, Fields, with_fields
from assay.cli.output import Column, say, time_column
from assay.cli.subscriptions import NOWHERE, Name, RecipientOptions, SubscriptionCommands

app = App(name="alerts")
slack = App(name="slack")


def _when(alert: dict[str, Any]) -> str:
    bounds = [
        f"{alert[name]:g}{unit}"
        for name, unit in (("threshold", "%"), ("silence_minutes", " minutes"))
        if alert[name] is not None
    ]
    return " ".join([alert["kind"], *bounds])


_alerts = SubscriptionCommands("alert", "llm_analytics/evaluation_alerts/", _when)
_alerts.add_commands(app)


@app.command
def create(
    evaluation: Evaluation,
    /,
    *,
    kind: Literal["drop", "below", "silence", "skips"] = "drop",
    threshold: float | None = None,
    silence_minutes: int | None = None,
    name: str | None = None,
    to: RecipientOptions = NOWHERE,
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
    silence_minutes
        For silence.
    """
    body = {"kind": kind, "threshold": threshold, "silence_minutes": silence_minutes, "name": name}
    _alerts.create(client, evaluation, with_fields(body | {"delivery_targets": to.fields(client)}, fields))


@app.command
def delete(alert: Name, /, *, client: Client = DEFAULT) -> None:
    """Delete an alert and its events."""
    client.delete(_alerts.path_of(client, alert))
    client.show_done("Deleted.")


@app.command
def events(alert: Name, /, *, limit: int = 10, client: Client = DEFAULT) -> None:
    """List when an alert fired and recovered, newest first."""
    columns: dict[str, Column] = {
        "When": time_column("created_at"),
        "What": "kind",
        "Delivery": "delivery_status",
        "Title": lambda event: event["content"] and event["content"]["title"],
    }
    page = client.get(f"{_alerts.path_of(client, alert)}events/", limit=limit)
    client.show_page(page, columns)


@slack.command(name="list")
def list_workspaces(*, client: Client = DEFAULT) -> None:
    """List the connected workspaces."""
    client.show_list(client.all("integrations/"), {"Id": "id", "Workspace": "display_name"})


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
    client.show_done("Disconnected.")
