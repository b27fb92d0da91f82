"""A real PostgreSQL on loopback."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.support.client import eventually
from tests.support.ports import free_port

_PROGRAMS = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True), shutil.which("initdb")]
INITDB = _PROGRAMS[0] and Path(_PROGRAMS[0])
_PASSWORD = "p@ss/word"


class Postgres:
    """Can be stopped and started again, on the same files and port."""

    def __init__(self):
        self.port = free_port()
        self.url = f"postgresql://assay:p%40ss%2Fword@127.0.0.1:{self.port}/postgres"
        self.process = None
        # PostgreSQL refuses to run as root.
        self._user = {"user": "nobody", "group": "nogroup", "extra_groups": []} if os.getuid() == 0 else {}

    def start(self):
        options = ["listen_addresses=127.0.0.1", "unix_socket_directories=", "max_connections=300"]
        command = [INITDB.with_name("postgres"), "-D", "data", "-p", str(self.port)]
        with (self._folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                [*command, *(f"--{each}" for each in options)], cwd=self._folder, stderr=log, **self._user
            )
        eventually(self._is_ready)

    def kill(self):
        """Without a checkpoint, as in a crash."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="assay-postgres-"))
        (self._folder / "password").write_text(_PASSWORD)
        if self._user:
            shutil.chown(self._folder, self._user["user"])
        options = ["--username=assay", "--pwfile=password", "--auth=scram-sha-256", "--no-sync"]
        command = [INITDB, "data", "--encoding=UTF8", "--locale=C", *options]
        subprocess.run(command, cwd=self._folder, check=True, stdout=subprocess.DEVNULL, **self._user)
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self._folder)

    def _is_ready(self):
        assert self.process.poll() is None, (self._folder / "log").read_text()
        try:
            psycopg.connect(self.url).close()
        except psycopg.OperationalError:
            return False
        return True
