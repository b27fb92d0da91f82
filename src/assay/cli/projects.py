"""`assay projects` and `assay approval`."""

from typing import Any

from cyclopts import App

from assay.cli import CHECK_FAILED
from assay.cli.asking import Yes, confirmed
from assay.cli.client import DEFAULT, Client
from assay.cli.options import Fields, changed_fields
from assay.cli.output import facts, say

app = App(name="projects")
approval = App(name="approval")

_ORGANIZATION = "/api/organizations/@current/"


@app.command(name="list")
def list_(*, client: Client = DEFAULT) -> None:
    """List projects with their capture tokens. Other commands take a project's number as --project."""
    columns = {"Number": "id", "Name": "name", "Time zone": "timezone", "Capture token": "api_token"}
    client.show_list(client.all("/api/projects/"), columns)


@app.command
def show(*, client: Client = DEFAULT) -> None:
    """Show the project's settings and capture token."""
    client.show(client.get(""), facts)


@app.command
def create(name: str, /, *, timezone: str | None = None, client: Client = DEFAULT) -> None:
    """Create a project, with a capture token of its own."""
    client.show(client.post("/api/projects/", name=name, timezone=timezone), facts)


@app.command
def update(
    *,
    name: str | None = None,
    timezone: str | None = None,
    daily_cost_cap: float | None = None,
    fields: Fields = None,
    client: Client = DEFAULT,
) -> None:
    """Change the project's settings.

    Parameters
    ----------
    timezone
        Days are counted in this zone, such as Europe/Paris.
    daily_cost_cap
        The most that model calls may cost in a day, in US dollars.
    """
    changes = changed_fields(
        {"name": name, "timezone": timezone, "daily_cost_cap_usd": daily_cost_cap}, fields
    )
    client.show(client.request("PATCH", "", json=changes), facts)


@app.command
def reset_token(*, yes: Yes = False, client: Client = DEFAULT) -> int:
    """Replace the capture token. Events sent with the old one are refused."""
    if not (yes or confirmed("Applications that send the present token will be refused. Replace it?")):
        return CHECK_FAILED
    client.show(client.post("reset_token/"), facts)
    return 0


@app.command
def delete(number: int, /, *, yes: Yes = False, client: Client = DEFAULT) -> int:
    """Delete a project for good, with its events, results, evaluations, reports and keys.

    Parameters
    ----------
    number
        As `assay projects list` shows it.
    """
    path = f"/api/projects/{number}/"
    name = client.get(path)["name"]
    if not (
        yes or confirmed(f"Delete project {number}, {name}, and all that it holds? This cannot be undone.")
    ):
        return CHECK_FAILED
    client.delete(path, confirm=name)
    client.show_done(f"{name} is deleted.")
    return 0


@approval.command
def status(*, client: Client = DEFAULT) -> int:
    """Say whether AI data processing is approved. Exits with 1 if it is not."""
    organization = client.get(_ORGANIZATION)
    client.show(organization, _say_approval)
    return 0 if organization["is_ai_data_processing_approved"] else CHECK_FAILED


@approval.command
def grant(*, client: Client = DEFAULT) -> None:
    """Let judges and report writers send evaluated text to your model providers, in every project."""
    client.show(client.patch(_ORGANIZATION, is_ai_data_processing_approved=True), _say_approval)


@approval.command
def withdraw(*, client: Client = DEFAULT) -> None:
    """Stop all model calls at once."""
    client.show(client.patch(_ORGANIZATION, is_ai_data_processing_approved=False), _say_approval)


def _say_approval(organization: dict[str, Any]) -> None:
    if organization["is_ai_data_processing_approved"]:
        say("Approved: evaluated text may be sent to your model providers.")
    else:
        say("Not approved: no text is sent to a model. `assay approval grant` changes that.")
