"""`assay set-aside`."""

from cyclopts import App

from assay.cli import CHECK_FAILED
from assay.cli.asking import Yes, confirmed
from assay.cli.client import DEFAULT, Client
from assay.cli.output import Column, say, time_column

app = App(name="set-aside")


@app.command(name="list")
def list_(*, client: Client = DEFAULT) -> None:
    """List the accepted requests that could not be stored."""
    columns: dict[str, Column] = {
        "Id": "id",
        "Received": time_column("received_at"),
        "Events": "events",
        "Bytes": "size",
    }
    client.show_list(client.all("set_aside/"), columns, "Nothing is set aside.")


@app.command
def retry(*, client: Client = DEFAULT) -> None:
    """Try to store them again."""
    retried = client.post("set_aside/retry/")
    client.show(retried, lambda _: say(f"Requests put back in line: {retried['requests']:,}."))


@app.command
def discard(id: int, /, *, yes: Yes = False, client: Client = DEFAULT) -> int:
    """Give up one request, and lose its events."""
    if not (yes or confirmed(f"Discard request {id}? Its events are lost for good.")):
        return CHECK_FAILED
    client.delete(f"set_aside/{id}/")
    client.show_done("Discarded.")
    return 0
