"""`assay demo`."""

import os
import tempfile
import threading
from pathlib import Path
from typing import TYPE_CHECKING

from assay.cli.output import say
from assay.cli.serve import run, start

if TYPE_CHECKING:
    from assay.server.running import Server
    from assay.store.accounts.api_keys import NewApiKey


def demo(*, port: int = 8000) -> None:
    """Start a server with two weeks of synthetic traffic to look around in.

    It needs no network and no key, and its data is deleted when it stops.

    Parameters
    ----------
    port
        The port to listen on.
    """
    # The user's own database, mail server and keys must stay out of it.
    for name in [name for name in os.environ if name.upper().startswith("ASSAY_")]:
        del os.environ[name]
    say("Making two weeks of synthetic traffic, and scoring it...")
    with tempfile.TemporaryDirectory(prefix="assay-demo-") as folder:
        server = start(data=Path(folder), port=port, sentiment_model="vader")
        key = server.services.store.first_key
        stopped = threading.Event()
        assert key, "the folder is new"
        threading.Thread(target=_send_traffic, args=(server, key, stopped), name="demo", daemon=True).start()
        try:
            run(server, key)
        finally:
            stopped.set()


def _send_traffic(server: "Server", key: "NewApiKey", stopped: threading.Event) -> None:
    from assay.cli.demo_traffic.project import DemoProject
    from assay.operations.context import Context
    from assay.server.web import sign_in_link

    try:
        project = DemoProject(Context.open(server.services, key))
        project.set_up()
        say(f"\nThe demo is running at {server.settings.url}", "bold")
        say(f"\n  Open     {sign_in_link(server.services, key.id)}")
        say("           It signs you in once, within 15 minutes. `assay sign-in` prints another.")
        say(f"  API key  {key.value}")
        say('\nSomething went wrong three days ago. Open "Cites its source" to see what.')
        say("Ctrl+C stops the demo and deletes its data.")
        project.keep_sending(stopped)
    except Exception:
        # Ctrl+C closes the server under whatever this thread is doing.
        if not stopped.wait(2):
            server.stop()
            raise
