"""Real servers on loopback: in a thread of the test's process, or as `assay serve`."""

import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from typing import ClassVar

import httpx2

from assay.server.running import Server
from assay.settings import Settings
from tests.support.client import TLS, Client, eventually
from tests.support.ports import free_port
from tests.support.stores import as_environment

API_KEY = "phx_key_for_tests"
PROJECT_TOKEN = "phc_example_project_key"


class DefaultStores:
    """Under `pytest --cluster`, each data folder stands for databases of its own on the shared servers."""

    servers = None
    _by_folder: ClassVar = {}

    @classmethod
    def of(cls, data):
        if cls.servers is not None and data not in cls._by_folder:
            cls._by_folder[data] = cls.servers.new()
        return cls._by_folder.get(data, {})


def settings_for(data, **settings):
    first_start = {"api_key": API_KEY, "project_token": PROJECT_TOKEN}
    # Starting workers costs a second, so only the shared server and `ServerProcess` have them.
    return Settings(data=data, port=0, **first_start | {"workers": 0} | DefaultStores.of(data) | settings)


@contextmanager
def serving(data, **settings):
    server = Server(settings_for(data, **settings))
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


class ServerProcess:
    """Can be killed and started again, on the same folder and port."""

    program = ("-m", "assay")
    launcher = ()

    def __init__(self, data, **environment):
        self.data, self.port = data, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = data.with_name(f"{data.name}.log")
        self.environment = (
            os.environ
            | {"ASSAY_API_KEY": API_KEY, "ASSAY_PROJECT_TOKEN": PROJECT_TOKEN, "HOME": str(data.parent)}
            | as_environment(DefaultStores.of(data))
            | environment
        )
        self.process = None

    def launch(self):
        command = [
            *self.launcher,
            sys.executable,
            *self.program,
            "serve",
            "--data",
            self.data,
            "--port",
            str(self.port),
        ]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(command, env=self.environment, stdout=log, stderr=log)

    def start(self):
        self.launch()
        eventually(self.is_ready, 150)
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

    def is_ready(self):
        assert self.process.poll() is None, self.log.read_text()
        try:
            return httpx2.get(f"{self.url}/healthz", verify=TLS).is_success
        except httpx2.TransportError:
            return False
