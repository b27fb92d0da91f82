"""`assay serve`."""

import gc
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from assay.cli import local
from assay.cli.output import say
from assay.errors import InvalidInput

if TYPE_CHECKING:
    from assay.server.running import Server
    from assay.settings import Settings
    from assay.store.accounts.api_keys import NewApiKey, Scope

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


def serve(
    *, data: Path | None = None, host: str | None = None, port: int | None = None, workers: int | None = None
) -> None:
    """Start the server.

    Parameters
    ----------
    data
        The folder that holds everything Assay stores. The default is ~/.assay.
    host
        The address to listen on. The default is 127.0.0.1.
    port
        The default is 8000.
    workers
        Processes that parse and score. The default is one more than the cores, and 0 starts none.
    """
    server = start(data=data, host=host, port=port, workers=workers)
    last = local.key_in(server.services.store.folder.path / local.NOTE)
    key = _kept_or_new(server, last, "local", ["*"])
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
    from assay.runtime.logs import start_logging
    from assay.server.running import Server

    settings = read_settings(**options)
    start_logging(settings.log_format)
    return Server(settings)


def _kept_or_new(server: "Server", last: str | None, name: str, scopes: Sequence["Scope"]) -> "NewApiKey":
    """A key for commands on this machine. It is kept across starts, and replaced if it was revoked."""
    from assay.store.accounts.api_keys import NewApiKey

    keys = server.services.store.keys
    if last and (key := keys.by_value(last)):
        return NewApiKey(value=last, **dict(key))
    return keys.create(name, None, scopes)


def run(server: "Server", key: "NewApiKey") -> None:
    """Serve until a signal. Meanwhile, commands on this machine use `key`, and `assay mcp` a weaker one."""
    from assay.store.accounts.api_keys import AGENT_SCOPES

    gc.freeze()
    # Capture waits for the interpreter this long whenever scoring holds it.
    sys.setswitchinterval(0.001)
    folder = server.services.store.folder.path
    agent_key = _kept_or_new(server, local.key_in(folder / local.AGENT_NOTE), "local-agent", AGENT_SCOPES)
    with local.announce(local.LocalServer(server.settings.local_url, key.value, folder, agent_key.value)):
        # uvicorn raises the signal again once it has stopped, and the stores must still be closed after that.
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, lambda *_: server.stop())
        server.serve()


def _greet(server: "Server", key: "NewApiKey") -> None:
    from assay.server.web import sign_in_link
    from assay.store.installation import STANDBY_ADVICE, is_on_standby

    store, url = server.services.store, server.settings.url
    token = store.accounts.projects()[0].api_token
    say(f"Assay is running at {url}", "bold")
    say(f"\n  Open           {sign_in_link(server.services, key.id)}")
    say("                 It signs you in once, within 15 minutes. `assay sign-in` prints another.")
    say(f"  Data           {store.folder.path}")
    say(f"  MCP            {url}/mcp, or `assay mcp` over stdio")
    say(f"  Capture token  {token}")
    if first := store.first_key:
        say(f"  API key        {_describe_first_key(server, first)}\n")
        say(_FIRST_STEPS.format(url=url, token=token))
    if is_on_standby(store.database):
        say(f"\n{STANDBY_ADVICE}", "bold")


def _describe_first_key(server: "Server", key: "NewApiKey") -> str:
    if server.settings.api_key:
        return "as set in ASSAY_API_KEY"
    if sys.stdout.isatty():
        return f"{key.value}  (shown only this once)"
    # The key has every scope and never expires, and output that goes elsewhere is usually kept in a log.
    return "shown only on a terminal. To make one: assay keys create NAME --scope '*' --all-projects"
