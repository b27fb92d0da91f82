"""Start-up time, idle memory and disk per generation, beside Arize Phoenix on the same spans.

python -m benchmarks.footprint
"""

import itertools
import sqlite3
import time
from contextlib import closing
from dataclasses import dataclass

from benchmarks import peers
from benchmarks.harness import Usage, folder_size, print_table, scratch_folder
from benchmarks.ingestion import with_evaluations
from benchmarks.sending import OTLP, Sender
from benchmarks.workload import BATCH, otlp_batches
from tests.support.client import eventually
from tests.support.servers import ServerProcess

SPANS = 3000
# Phoenix would also listen for gRPC on every interface, and has no setting against that.
_PHOENIX_WITHOUT_GRPC = """
import sys
from unittest.mock import AsyncMock
from phoenix.server import grpc_server
grpc_server.GrpcServer.__aenter__ = AsyncMock()
from phoenix.server.main import main
sys.argv[1:] = ["serve"]
main()
"""


@dataclass
class Footprint:
    start_seconds: float
    idle_mb: float
    bytes_each: float


def _bodies(text):
    return itertools.islice(otlp_batches(text), SPANS // BATCH)


def assay(text):
    """The disk figure includes three results for each generation. Phoenix stores the spans alone."""
    with scratch_folder() as folder:
        began = time.perf_counter()
        with ServerProcess(folder / "data") as server:
            start_seconds = time.perf_counter() - began
            usage = Usage(with_evaluations(server).process.pid)
            usage.wait_until_quiet()
            idle_mb = usage.memory_mb()
        empty = folder_size(server.data)
        with server:
            sender = Sender(server.port, OTLP)
            for body in _bodies(text):
                sender.send(body)
            server.client().wait_until_stored()
        return Footprint(start_seconds, idle_mb, (folder_size(server.data) - empty) / SPANS)


def phoenix(text):
    python = peers.install("phoenix", "arize-phoenix==20.26.1", "opentelemetry-sdk<1.46")

    def launch(folder, port):
        settings = {
            "HOST": "127.0.0.1",
            "PORT": str(port),
            "WORKING_DIR": str(folder),
            "TELEMETRY_ENABLED": "false",
            "ALLOW_EXTERNAL_RESOURCES": "false",
            "DISABLE_AGENT_ASSISTANT": "true",
            "ALLOWED_SANDBOX_PROVIDERS": "MONTY",
        }
        return ["-c", _PHOENIX_WITHOUT_GRPC], {f"PHOENIX_{name}": value for name, value in settings.items()}

    with peers.running(python, launch, "/healthz"):
        pass  # its first start also compiles its modules
    with peers.running(python, launch, "/healthz") as server:
        server.usage.wait_until_quiet()
        idle_mb = server.usage.memory_mb()
        with closing(sqlite3.connect(server.folder / "phoenix.db", timeout=60)) as database:

            def ask(sql):
                return database.execute(sql).fetchone()[0]

            empty = ask("PRAGMA page_count")
            for body in _bodies(text):
                server.http.post(
                    "/v1/traces", content=body, headers={"Content-Type": OTLP.content_type}
                ).raise_for_status()
            eventually(lambda: ask("SELECT count(*) FROM spans") == SPANS, seconds=300)
            size = (ask("PRAGMA page_count") - empty) * ask("PRAGMA page_size")
        return Footprint(server.start_seconds, idle_mb, size / SPANS)


def rows(text=None):
    """Each: the work, Assay's figure, the peer's, and their ratio."""
    ours, theirs = assay(text), phoenix(text)
    fields = {
        "start_seconds": ("Start to ready", "{:.1f} s"),
        "idle_mb": ("Idle memory", "{:.0f} MB"),
        "bytes_each": ("Disk per generation", "{:,.0f} B"),
    }
    for field, (work, unit) in fields.items():
        own, other = getattr(ours, field), getattr(theirs, field)
        yield work, unit.format(own), f"Phoenix {unit.format(other)}", f"{own / other:.2f}"


if __name__ == "__main__":
    print_table(["Work", "Assay", "Peer", "Ratio"], rows())
