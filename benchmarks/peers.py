"""Installs a peer in an environment of its own, and runs its server on loopback."""

import os
import signal
import subprocess
import time
import venv
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx2

from benchmarks.harness import Usage, scratch_folder
from tests.support.client import eventually
from tests.support.servers import free_port

ENVIRONMENTS = Path(__file__).with_name(".peers")


@dataclass
class Peer:
    http: httpx2.Client
    usage: Usage
    folder: Path
    start_seconds: float


def install(name, *requirements):
    """Returns the environment's Python."""
    folder = ENVIRONMENTS / name
    python, marker = folder / "bin" / "python", folder / "installed"
    if not marker.exists():
        venv.create(folder, with_pip=True, clear=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], check=True)
        marker.touch()
    return python


@contextmanager
def running(python, launch, health_path):
    """`launch(folder, port)` gives the arguments for Python and the environment variables."""
    with scratch_folder() as folder, (folder / "server.log").open("w") as log:
        port = free_port()
        arguments, environment = launch(folder, port)
        # With only its own programs on the path, a peer finds no Docker to talk to.
        environment = {"PATH": str(python.parent), "HOME": str(folder), "LANG": "C.UTF-8"} | environment
        http, began = httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=120), time.perf_counter()
        process = subprocess.Popen(
            [python, *arguments], env=environment, cwd=folder, stdout=log, stderr=log, start_new_session=True
        )

        def is_ready():
            assert process.poll() is None, (folder / "server.log").read_text()
            with suppress(httpx2.TransportError):
                return http.get(health_path).is_success

        try:
            eventually(is_ready, seconds=300)
            yield Peer(http, Usage(process.pid), folder, time.perf_counter() - began)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
