"""What `assay reports` and `assay alerts` share: their targets, and most of their commands."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from cyclopts import App, Parameter

from assay.cli import CHECK_FAILED
from assay.cli.client import DEFAULT, Client, choose
from assay.cli.options import Evaluation, Fields, changed_fields
from assay.cli.output import Column, facts, say, warn
from assay.errors import InvalidInput

Name = Annotated[str, Parameter(help="Its name or id, or its evaluation's name.")]


@Parameter(name="*", group="Where it goes")
@dataclass(frozen=True)
class RecipientOptions:
    """Each can be repeated.

    Parameters
    ----------
    email
        An address.
    slack
        An incoming webhook's address, or a channel of the workspace from `assay slack connect`.
    webhook
        An address that gets signed JSON.
    """

    email: list[str] | None = None
    slack: list[str] | None = None
    webhook: list[str] | None = None

    def fields(self, client: Client) -> list[dict[str, Any]] | None:
        recipients: list[dict[str, Any]] = []
        for address in self.email or []:
            recipients.append({"type": "email", "value": address})
        for place in self.slack or []:
            recipients.append({"type": "slack"} | _slack(client, place))
        for url in self.webhook or []:
            recipients.append({"type": "webhook", "url": url})
        return recipients or None  # None leaves the saved ones as they are


NOWHERE = RecipientOptions()


def _slack(client: Client, place: str) -> dict[str, Any]:
    if "://" in place:
        return {"webhook_url": place}
    if len(workspaces := client.all("integrations/")) != 1:
        raise InvalidInput(
            f"A channel needs exactly one Slack workspace, and {len(workspaces)} are connected. See"
            " `assay slack --help`, or choose one in --set delivery_targets=[...]."
        )
    return {"integration_id": workspaces[0]["id"], "channel": place}


@dataclass(frozen=True)
class SubscriptionCommands:
    kind: str
    path: str
    when: Callable[[dict[str, Any]], str]
    """Says in a few words what sets one off."""

    def create(self, client: Client, evaluation: str, fields: dict[str, Any]) -> None:
        body = fields | {"evaluation": client.evaluation(evaluation)["id"]}
        client.show(client.request("POST", self.path, json=body), self._say_saved)

    def find(self, client: Client, name: str) -> dict[str, Any]:
        saved = client.all(self.path)
        owners = {
            each["id"]
            for each in client.all("evaluations/")
            if name.casefold() in (each["name"].casefold(), each["id"])
        }
        by_evaluation = [each | {"name": name} for each in saved if each["evaluation"] in owners]
        is_own_name = any(each["name"] == name for each in saved)
        id = choose(by_evaluation if by_evaluation and not is_own_name else saved, name, self.kind)["id"]
        return next(dict(each) for each in saved if each["id"] == id)

    def path_of(self, client: Client, name: str) -> str:
        return f"{self.path}{self.find(client, name)['id']}/"

    def add_commands(self, app: App) -> None:
        for command in (self.list, self.show, self.update, self.enable, self.disable, self.test):
            app.command(command)

    def list(self, evaluation: Evaluation | None = None, /, *, client: Client = DEFAULT) -> None:
        """List them, newest first."""
        names = {each["id"]: each["name"] for each in client.all("evaluations/")}
        columns: dict[str, Column] = {
            "Evaluation": lambda row: names.get(row["evaluation"], "(deleted)"),
            "Name": "name",
            "When": self.when,
            "State": _state,
            "Id": "id",
        }
        found = client.all(self.path, evaluation=evaluation and client.evaluation(evaluation)["id"])
        client.show_list(found, columns)

    def show(self, name: Name, /, *, client: Client = DEFAULT) -> None:
        """Show its settings. Secrets are masked."""
        client.show(self.find(client, name), facts)

    def update(
        self,
        name: Name,
        /,
        *,
        to: RecipientOptions = NOWHERE,
        fields: Fields = None,
        client: Client = DEFAULT,
    ) -> None:
        """Change its settings. Targets that you give replace all earlier ones."""
        changes = changed_fields({"delivery_targets": to.fields(client)}, fields)
        client.show(client.request("PATCH", self.path_of(client, name), json=changes), self._say_saved)

    def enable(self, name: Name, /, *, client: Client = DEFAULT) -> None:
        """Switch it on."""
        self.update(name, fields=["enabled=true"], client=client)

    def disable(self, name: Name, /, *, client: Client = DEFAULT) -> None:
        """Switch it off."""
        self.update(name, fields=["enabled=false"], client=client)

    def test(self, name: Name, /, *, client: Client = DEFAULT) -> int:
        """Send a test message to each target. Exits with 1 if one is not delivered."""
        reply = client.post(f"{self.path_of(client, name)}test/")
        client.show_page(reply, {"Target": "target", "Status": "status", "Error": "error"})
        return 0 if all(each["status"] == "delivered" for each in reply["results"]) else CHECK_FAILED

    def _say_saved(self, saved: dict[str, Any]) -> None:
        say(f"The {self.kind} {saved['name'] or saved['id']} is {_state(saved)}: {self.when(saved)}.")
        if not saved["delivery_targets"]:
            warn("It is sent nowhere. Add --email, --slack or --webhook with `update`.")
        for target in saved["delivery_targets"]:
            if target.get("secret", "").strip("*"):
                say(f"The signing secret for {target['url']}, shown only this once: {target['secret']}")


def _state(saved: dict[str, Any]) -> str:
    if saved.get("state") == "firing":
        return "firing"
    return "on" if saved["enabled"] else "off"
