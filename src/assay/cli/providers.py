"""`assay providers` and `assay spending`: the keys that judges use, and what they cost."""

from typing import Any

from cyclopts import App

from assay.cli import CHECK_FAILED
from assay.cli.asking import read_secret
from assay.cli.client import DEFAULT, Client, choose, segment
from assay.cli.options import Evaluation, Fields, changed_fields, with_fields
from assay.cli.output import Column, say, table, warn
from assay.wording import dollars

app = App(name="providers")

_KEYS = "llm_analytics/provider_keys/"


@app.command(name="list")
def list_(*, client: Client = DEFAULT) -> None:
    """List provider keys, masked."""
    columns = {
        "Name": "name",
        "Provider": "provider",
        "Key": "api_key_masked",
        "State": "state",
        "Address": "base_url",
    }
    client.show_list(client.all(_KEYS), columns, "None. `assay providers add` adds one.")


@app.command
def add(
    provider: str,
    /,
    *,
    name: str | None = None,
    base_url: str | None = None,
    model: str | None = None,
    no_key: bool = False,
    fields: Fields = None,
    client: Client = DEFAULT,
) -> None:
    """Add a key, or a server of your own. The key is asked for, or read from standard input.

    Parameters
    ----------
    provider
        Such as openai, anthropic, gemini or openai_compatible.
    base_url
        The server's address, for openai_compatible and azure_openai.
    model
        The default model, for templates and reports.
    no_key
        The server needs no key.
    """
    body = {"provider": provider, "name": name or provider, "base_url": base_url, "default_model": model}
    body["api_key"] = None if no_key else read_secret("The provider's key")
    client.show(client.request("POST", _KEYS, json=with_fields(body, fields)), _say_state)


@app.command
def update(key: str, /, *, new_key: bool = False, fields: Fields = None, client: Client = DEFAULT) -> None:
    """Change the settings of the key with this name or id.

    Parameters
    ----------
    new_key
        Replace the secret. It is asked for, or read from standard input.
    """
    path = _path(client, key)
    changes = changed_fields({"api_key": read_secret("The new key") if new_key else None}, fields)
    client.show(client.request("PATCH", path, json=changes), _say_state)


@app.command
def validate(key: str, /, *, client: Client = DEFAULT) -> int:
    """Ask the provider whether it accepts a key. Exits with 1 if it does not."""
    checked = client.post(f"{_path(client, key)}validate/")
    client.show(checked, _say_state)
    return 0 if checked["state"] == "ok" else CHECK_FAILED


@app.command
def use(key: str, /, *, client: Client = DEFAULT) -> None:
    """Make a key the active one: for reports, and for the judges of its provider that pin none."""
    config = client.post("llm_analytics/evaluation_config/set_active_key/", key_id=_key(client, key)["id"])
    client.show(config, lambda _: say(f"The active key is {config['active_provider_key']['name']}."))


@app.command
def delete(key: str, /, *, client: Client = DEFAULT) -> None:
    """Delete a key. Judges that are left without one pause, and keep their queues."""
    client.delete(_path(client, key))
    client.show_done("Deleted.")


@app.command
def models(provider: str | None = None, /, *, client: Client = DEFAULT) -> None:
    """List the models that a judge can use, as --model takes them."""

    def for_people(reply: dict[str, Any]) -> None:
        say(
            "\n".join(f"{each['provider']}/{each['id']}" for each in reply["models"])
            or "None. Add a key first."
        )
        for each in reply["providers"]:
            if each["message"]:
                warn(f"{each['provider']}: {each['message']}")

    client.show(client.get("llm_analytics/models/", provider=provider), for_people)


def spending(evaluation: Evaluation | None = None, /, *, client: Client = DEFAULT) -> None:
    """Show today's model calls and their cost. With an evaluation, estimate what it costs a day."""
    if evaluation:
        reply = client.get(client.evaluation_path(evaluation, "cost_estimate/"))
        client.show(reply, lambda _: say(reply["message"]))
        return
    columns: dict[str, Column] = {
        "Today": "name",
        "Calls": "calls",
        "Call cap": "daily_call_cap",
        "Cost": lambda row: dollars(row["cost_usd"]),
        "Cost cap": lambda row: dollars(row["daily_cost_cap_usd"]),
    }
    spent = client.get("llm_analytics/spending/")
    client.show(spent, lambda _: table([spent | {"name": "Whole project"}, *spent["evaluations"]], columns))


def _key(client: Client, name: str) -> dict[str, Any]:
    return choose(client.all(_KEYS), name, "provider key")


def _path(client: Client, name: str) -> str:
    return f"{_KEYS}{segment(_key(client, name)['id'])}/"


def _say_state(key: dict[str, Any]) -> None:
    say(f"{key['name']} ({key['provider']}): {key['state']}. {key['error_message'] or ''}".strip())
