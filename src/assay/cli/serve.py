"""`assay serve`."""

import gc
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from assay.cli import local
from assay.cli.output import say
from assay.errors import InvalidInput

if TYPE_CHECKING:
    from assay.server.running import Server
    from assay.settings import Settings
    from assay.store.api_keys import NewApiKey

_FIRST_STEPS = """\
In another terminal on this machine, with no key to set:

1. Add an evaluation. It scores every generation from now on.

   assay evaluations create "No apologies" --hog "return reply_text not ilike '%sorry%'" --enabled

2. Send a generation.

   curl {url}/batch/ -d '{{"api_key": "{token}", "batch": [{{
     "event": "$ai_generation", "distinct_id": "me", "properties": {{
       "$ai_model": "gpt-4o-mini", "$ai_input": "Hello?", "$ai_output_choices": "Sorry, no."}}}}]}}'

3. See what failed.

   assay evaluations failures "No apologies"

Then connect your application:

   from posthog import Posthog
   from posthog.ai.openai import OpenAI
   client = OpenAI(posthog_client=Posthog("{token}", host="{url}"))

To look around with sample traffic first, run `assay demo`.
"""


def serve(*, data: Path | None = None, host: str | None = None, port: int | None = None) -> None:
    """Start the server.

    Parameters
    ----------
    data
        The folder that holds everything Assay stores. The default is ~/.assay.
    host
        The address to listen on. The default is 127.0.0.1.
    port
        The default is 8000.
    """
    server = start(data=data, host=host, port=port)
    key = _local_key(server)
    _greet(server, key)
    run(server, key)


def read_settings(**options: object) -> "Settings":
    """The environment's settings, under the options that were given."""
    from pydantic import ValidationError

    from assay.model import invalid_input
    from assay.settings import Settings

    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    try:
        return Settings(**given)
    except ValidationError as failure:
        problem = invalid_input(failure)
        source = f"--{problem.attr}" if problem.attr in given else f"ASSAY_{problem.attr}".upper()
        raise InvalidInput(f"{problem.detail} It comes from {source}.") from None


def start(**options: object) -> "Server":
    # Imports and batches make many objects and few cycles, so the collector has little to find.
    gc.set_threshold(50_000, 10, 10)
    from assay.server.logs import start_logging
    from assay.server.running import Server

    settings = read_settings(**options)
    start_logging(settings.log_format)
    return Server(settings)


def _local_key(server: "Server") -> "NewApiKey":
    """The key of commands on this machine. It is kept across starts, and replaced if it was revoked."""
    from assay.store.api_keys import NewApiKey

    store = server.services.store
    if (value := local.last_key(store.folder.path)) and (key := store.keys.by_value(value)):
        return NewApiKey(value=value, **dict(key))
    return store.keys.create("local", None, ["*"])


def run(server: "Server", key: "NewApiKey") -> None:
    """Serve until a signal. Meanwhile, commands on this machine use `key`."""
    gc.freeze()
    # Capture waits for the interpreter this long whenever scoring holds it.
    sys.setswitchinterval(0.001)
    folder = server.services.store.folder.path
    with local.announce(local.LocalServer(server.settings.local_url, key.value, folder)):
        # uvicorn raises the signal again once it has stopped, and the stores must still be closed after that.
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, lambda *_: server.stop())
        server.serve()


def _greet(server: "Server", key: "NewApiKey") -> None:
    from assay.server.web import sign_in_link

    store, url = server.services.store, server.settings.url
    token = store.accounts.projects()[0].api_token
    say(f"Assay is running at {url}", "bold")
    say(f"\n  Open           {sign_in_link(server.services, key.id)}")
    say("                 This link signs you in, and holds for 15 minutes.")
    say(f"  Data           {store.folder.path}")
    say(f"  MCP            {url}/mcp, or `assay mcp` over stdio")
    say(f"  Capture token  {token}")
    if first := store.first_key:
        shown = f"{first.value}  (shown only this once)"
        say(f"  API key        {'as set in ASSAY_API_KEY' if server.settings.api_key else shown}\n")
        say(_FIRST_STEPS.format(url=url, token=token))
