"""`assay keys` and `assay sign-in`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from cyclopts import App

from assay.cli import local
from assay.cli.client import DEFAULT, Client, choose, segment
from assay.cli.output import Column, say, time_column, warn
from assay.cli.serve import read_settings
from assay.errors import InvalidInput

if TYPE_CHECKING:
    from assay.settings import Settings

app = App(name="keys")


@app.command(name="list")
def list_(*, client: Client = DEFAULT) -> None:
    """List the keys that open this project."""
    columns: dict[str, Column] = {
        "Name": "name",
        "Key": "masked",
        "Scopes": lambda key: ", ".join(key["scopes"]),
        "Project": lambda key: key["project_id"] or "all",
        "Revoked": time_column("revoked_at"),
        "Id": "id",
    }
    client.show_list(client.all("api_keys/"), columns)


@app.command
def create(
    name: str,
    /,
    *,
    scope: list[str] | None = None,
    agent: bool = False,
    all_projects: bool = False,
    client: Client = DEFAULT,
) -> None:
    """Create a key and print it. By default it can only read, in one project.

    Parameters
    ----------
    name
        It stands as the author of what the key changes.
    scope
        Such as evaluation:write, or * for everything. Can be repeated.
    agent
        Let it read, and change evaluations and their reports.
    all_projects
        Let it open every project.
    """
    from assay.store.accounts.api_keys import AGENT_SCOPES, READ_ONLY_SCOPES

    scopes = [each for given in scope or [] for each in given.split(",")]
    if agent:
        scopes += AGENT_SCOPES
    reply = client.post("api_keys/", name=name, scopes=scopes or READ_ONLY_SCOPES, all_projects=all_projects)
    client.show(reply, _print_key)


@app.command
def revoke(key: str, /, *, client: Client = DEFAULT) -> None:
    """Revoke the key of this name or id, and end the browser sessions that it signed in."""
    found = choose([each for each in client.all("api_keys/") if not each["revoked_at"]], key, "live key")
    client.delete(f"api_keys/{found['id']}/")
    client.show_done(f"Revoked {found['name']} ({found['masked']}).")


@app.command
def recover(*, name: str = "admin", revoke: bool = False, data: Path | None = None) -> None:
    """On the server's machine, make a key with every scope and print it. The server may be running or not.

    Parameters
    ----------
    name
        The new key's name.
    revoke
        Revoke the earlier keys of this name.
    data
        The server's data folder, if there are several.
    """
    from contextlib import closing

    from assay.store.accounts.api_keys import ApiKeys
    from assay.store.store import open_database

    settings = read_settings(data=data)
    folder = settings.data if settings.database_url else _data_folder(settings)
    with closing(open_database(settings, folder)) as database:
        keys = ApiKeys(database)
        earlier = [key for key in keys.all() if key.name == name and not key.revoked_at]
        _print_key(keys.create(name, None, ["*"]).model_dump())
        for key in earlier:
            if revoke:
                keys.revoke(key.id)
                warn(f"Revoked {key.masked}.")
            else:
                warn(f"{key.masked} still works. To end it: assay keys revoke {key.id}")


def sign_in(*, client: Client = DEFAULT) -> None:
    """Print a link that signs one browser in, with the rights of the key that asks."""
    url = client.post("/api/sign_in_links/")["url"]
    if client.project:
        url += f"&next=/project/{segment(client.project)}/"
    warn("This link works once, within 15 minutes:")
    client.show({"url": url}, lambda _: say(url))


def _data_folder(settings: "Settings") -> Path:
    folders = [server.data for server in local.running()] or local.known_folders()
    if "data" in settings.model_fields_set or not folders:
        folders = [settings.data.expanduser()]
    if len(folders) > 1:
        raise InvalidInput(f"Choose a server's folder with --data: {', '.join(map(str, folders))}")
    if not (folders[0] / "assay.db").is_file():
        raise InvalidInput(
            f"{folders[0]} holds no Assay data. Give the server's --data or ASSAY_DATABASE_URL."
        )
    return folders[0]


def _print_key(key: dict[str, Any]) -> None:
    """The key alone goes to standard output, for `ASSAY_API_KEY=$(assay keys create ci)`."""
    warn(f"The key {key['name']!r} has the scopes {', '.join(key['scopes'])}. It is shown only this once:")
    say(key["value"])
