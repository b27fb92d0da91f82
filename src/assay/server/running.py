"""Starts the services and serves them on a socket."""

import socket
from functools import partial
from typing import Any

import uvicorn

from assay.errors import CannotStart
from assay.operations.services import Services
from assay.server.app import create_app
from assay.server.connections import WatchedConnection
from assay.settings import Settings


class Server:
    """Once constructed, it holds its data folder and its port. Port 0 picks a free one."""

    def __init__(self, settings: Settings) -> None:
        # The port comes first: a first start that failed on it would have made keys that nobody saw.
        self._socket = _listen(settings.host, settings.port)
        try:
            self.settings = settings.model_copy(update={"port": self._socket.getsockname()[1]})
            self.services = Services(self.settings)
        except BaseException:
            self._socket.close()
            raise
        connection: Any = partial(WatchedConnection, patience=settings.client_timeout_seconds)
        config = uvicorn.Config(
            create_app(self.services),
            http=connection,
            log_config=None,
            access_log=False,
            server_header=False,
            ws="none",
            timeout_keep_alive=75,  # longer than clients and proxies keep a connection
            timeout_graceful_shutdown=10,
        )
        self._uvicorn = uvicorn.Server(config)

    def serve(self) -> None:
        """Until a signal or `stop`. Then requests under way are answered, and everything is closed."""
        try:
            self._uvicorn.run([self._socket])
        finally:
            self.services.close()

    def stop(self) -> None:
        self._uvicorn.should_exit = True


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as failure:
        raise CannotStart(
            f"Cannot listen on {host}:{port}: {failure.strerror}. If Assay is running there already, stop it;"
            " otherwise choose another port with --port."
        ) from None
