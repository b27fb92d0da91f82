"""Real servers on loopback: in a thread of the test's process, or as `assay serve`."""

import os
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager

import httpx2

from assay.server.running import Server
from assay.settings import Settings
from tests.support.client import Client, eventually

API_KEY = "phx_key_for_tests"
PROJECT_TOKEN = "phc_example_project_key"


@contextmanager
def serving(data, **settings):
    server = Server(Settings(data=data, port=0, api_key=API_KEY, project_token=PROJECT_TOKEN, **settings))
    thread = threading.Thread(target=server.serve, daemon=True)
    thread.start()
    try:
        yield server
    finally:
        server.stop()
        thread.join()


def new_project(url, **settings):
    """A client of an empty project, holding the key for all projects."""
    project = Client(url, API_KEY).post("/api/projects/", {"name": "Test"} | settings)
    return Client(url, API_KEY, project["id"])


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class ServerProcess:
    """Can be killed and started again, on the same folder and port."""

    def __init__(self, data, **environment):
        self.data, self.port = data, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = data.with_name(f"{data.name}.log")
        self.environment = (
            os.environ
            | {"ASSAY_API_KEY": API_KEY, "ASSAY_PROJECT_TOKEN": PROJECT_TOKEN, "HOME": str(data.parent)}
            | environment
        )
        self.process = None

    def start(self):
        command = [sys.executable, "-m", "assay", "serve", "--data", self.data, "--port", str(self.port)]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(command, env=self.environment, stdout=log, stderr=log)
        eventually(self._is_ready)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def client(self):
        return Client(self.url, API_KEY)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.process.terminate()
        try:
            self.process.wait(30)
        finally:
            self.kill()

    def _is_ready(self):
        assert self.process.poll() is None, self.log.read_text()
        try:
            return httpx2.get(f"{self.url}/healthz").is_success
        except httpx2.TransportError:
            return False
