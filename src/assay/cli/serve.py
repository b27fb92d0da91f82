"""`assay serve`."""

import gc
import logging
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from assay.server.running import Server

_SNIPPET = """\
Send a first generation:

  curl {url}/batch/ -d '{{"api_key": "{token}", "batch": [{{
    "event": "$ai_generation", "distinct_id": "me", "properties": {{
      "$ai_model": "gpt-4o-mini", "$ai_input": "Hello?", "$ai_output_choices": "Hello!"}}}}]}}'

Or from your application:

  from posthog import Posthog
  from posthog.ai.openai import OpenAI
  client = OpenAI(posthog_client=Posthog("{token}", host="{url}"))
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
    print(_greeting(server), flush=True)
    run(server)


def start(**options: object) -> "Server":
    from pydantic import ValidationError

    from assay.model import invalid_input
    from assay.server.running import Server
    from assay.settings import Settings

    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    try:
        settings = Settings(**{name: value for name, value in options.items() if value is not None})  # type: ignore[arg-type]
    except ValidationError as failure:
        raise invalid_input(failure) from None
    return Server(settings)


def run(server: "Server") -> None:
    # Batches make many short-lived objects and no cycles, so the collector has little to find.
    gc.freeze()
    gc.set_threshold(50_000, 10, 10)
    # Capture waits for the interpreter this long whenever scoring holds it.
    sys.setswitchinterval(0.001)
    # uvicorn raises the signal again once it has stopped, and the stores must still be closed after that.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: server.stop())
    server.serve()


def _greeting(server: "Server") -> str:
    store, url = server.services.store, server.settings.url
    token = store.accounts.projects()[0].api_token
    lines = [f"Assay is running at {url}, with its data in {store.folder.path}.", ""]
    lines.append(f"  Capture token  {token}")
    if key := store.first_key:
        shown = (
            "as set in ASSAY_API_KEY" if server.settings.api_key else f"{key.value}  (shown only this once)"
        )
        lines += [f"  API key        {shown}", "", _SNIPPET.format(url=url, token=token)]
    return "\n".join(lines)
