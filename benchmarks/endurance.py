"""One node when it idles, when it is overloaded, and when its disk is full.

python -m benchmarks.endurance [--minutes 0.3] [--only idle|overload|disk]

The full disk is a small tmpfs, so that part needs the right to mount one.
"""

import http.client
import statistics
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import cache

from benchmarks.harness import Usage, assay_server, run_parts, scratch_folder
from benchmarks.workload import BATCH, EVALUATORS, sdk_batches
from tests.support.client import eventually, generation
from tests.support.receivers import Receiver
from tests.support.reporting import ALERTS, add_report
from tests.support.servers import PROJECT_TOKEN, ServerProcess

_SENDERS = 8
_HEADERS = {"Authorization": f"Bearer {PROJECT_TOKEN}"}


def add_evaluations(server):
    return [server.client().hog(source, name=name) for name, source in EVALUATORS.items()]


@cache
def supply():
    """Primed, since making the first body takes seconds."""
    next(bodies := sdk_batches())
    return bodies


def offer(server, seconds, per_second):
    """Sends batches at a steady rate, or as fast as it can, and retries none. Counts events by status."""
    bodies, lock, began = supply(), threading.Lock(), time.monotonic()
    statuses, turns = Counter(), iter(range(10**12))

    def send():
        with closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
            while time.monotonic() < began + seconds:
                with lock:
                    body, due = next(bodies), began + next(turns) * BATCH / per_second
                time.sleep(max(0, due - time.monotonic()))
                connection.request("POST", "/i/v1/ai/events", body, _HEADERS)
                reply = connection.getresponse()
                text = reply.read()
                assert reply.status == 200 or (reply.status == 503 and reply.getheader("Retry-After")), text
                with lock:
                    statuses[reply.status] += BATCH

    with ThreadPoolExecutor(_SENDERS) as pool:
        for sender in [pool.submit(send) for _ in range(_SENDERS)]:
            sender.result()
    return statuses


def drain(server, checks, accepted):
    """Seconds until all that was accepted is stored, which must also have been scored once."""
    client, began = server.client(), time.monotonic()
    eventually(lambda: client.get("capture_status/")["waiting_events"] == 0, 600)
    seconds = time.monotonic() - began
    for check in checks:
        eventually(lambda check=check: client.summary(check)["coverage"]["queued"] == 0, 600)
        coverage = client.summary(check)["coverage"]
        assert coverage["seen"] == coverage["scored"] == accepted, (accepted, coverage)
    return seconds


def files_in(folder):
    return {file: file.stat() for file in folder.rglob("*") if file.is_file()}


def idle(seconds):
    with Receiver() as hook, assay_server(ASSAY_ALLOW_PRIVATE_WEBHOOKS="1") as server:
        client, usage = server.client(), Usage(server.process.pid)
        check, *_ = add_evaluations(server)
        targets = [{"type": "webhook", "url": hook.url}]
        add_report(client, check, *targets)
        client.post(ALERTS, {"evaluation": check["id"], "delivery_targets": targets})
        client.send(generation())
        time.sleep(15)
        before, cpu = files_in(server.data), usage.cpu_seconds()
        for _ in range(probes := max(1, round(seconds / 10))):
            time.sleep(seconds / probes)
            client.get("/healthz")
        cpu, after = usage.cpu_seconds() - cpu, files_in(server.data)
    written = [file for file in after if file not in before or after[file].st_mtime != before[file].st_mtime]
    growth = sum(each.st_size for each in after.values()) - sum(each.st_size for each in before.values())
    yield "Idle: share of a core (goal: under 2%)", f"{cpu / seconds:.2%}"
    yield "Idle: files written, and growth in bytes", f"{len(written)}, {growth}"


def overload(seconds):
    with assay_server(ASSAY_MAX_BACKLOG_MB="64") as server, ThreadPoolExecutor(1) as pool:
        checks, usage = add_evaluations(server), Usage(server.process.pid)
        supply()
        began, accepted = time.monotonic(), offer(server, 10, float("inf"))[200]
        drain(server, checks, accepted)
        capacity = accepted / (time.monotonic() - began)

        offering, memory = pool.submit(offer, server, seconds, 2 * capacity), []
        while not offering.done():
            memory.append(usage.memory_mb())
            time.sleep(0.5)
        statuses = offering.result()
        drained = drain(server, checks, accepted + statuses[200])
    quarters = [memory[len(memory) * n // 4 : len(memory) * (n + 1) // 4] for n in range(4)]
    yield "Overload: offered over capacity", f"{statuses.total() / seconds:,.0f} / {capacity:,.0f} a second"
    yield "Overload: accepted and all scored once; 503", f"{statuses[200]:,}; {statuses[503]:,}"
    yield (
        "Overload: median MB in each quarter",
        ", ".join(f"{statistics.median(each):.0f}" for each in quarters),
    )
    yield "Overload: peak MB, and seconds to drain", f"{max(memory):.0f}, {drained:.1f}"


@contextmanager
def mounted(folder):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=400m", "tmpfs", folder], check=True)
    try:
        yield folder
    finally:
        subprocess.run(["umount", folder], check=True)


def fill(file):
    with suppress(OSError), file.open("ab", buffering=0) as stream:
        while True:
            stream.write(bytes(1 << 20))


def disk(seconds):
    with scratch_folder() as folder:
        (folder / "disk").mkdir()
        server = ServerProcess(folder / "disk/data")
        server.log = folder / "log"
        with mounted(folder / "disk") as small, server, ThreadPoolExecutor(1) as pool:
            checks = add_evaluations(server)
            supply()
            offering = pool.submit(offer, server, seconds + 3, 1000)
            time.sleep(3)
            while not offering.done():
                fill(small / "ballast")
                time.sleep(0.2)
            statuses = offering.result()
            assert statuses[200] and statuses[503], statuses
            (small / "ballast").unlink()
            afterwards = offer(server, 1, 1000)
            assert not afterwards[503], afterwards
            drained = drain(server, checks, statuses[200] + afterwards[200])
    yield "Full disk: accepted and all scored once; 503", f"{statuses[200]:,}; {statuses[503]:,}"
    yield "Full disk: seconds to drain once there is room", f"{drained:.1f}"


if __name__ == "__main__":
    run_parts(__doc__, idle, overload, disk)
