"""Several nodes on PostgreSQL and ClickHouse over HTTP: judge rates, the inbox's rate, and faults.

python -m benchmarks.nodes [--minutes 0.3] [--only judge|inbox|faults]
"""

import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil

from assay.capture.posthog import read_batch
from assay.events.packing import pack
from assay.settings import Settings
from assay.store.inbox.leases import BatchLimit
from assay.store.jobs import LEASE
from assay.store.store import Store
from assay.times import SECOND, now_micros
from benchmarks.harness import run_parts, scratch_folder
from benchmarks.workload import sdk_batches
from tests.support.client import eventually, generation
from tests.support.nodes import live_through_faults, running_nodes
from tests.support.providers import Provider, Reply, add_key, approve, create_judge
from tests.support.stores import Stores

_JUDGE_SECONDS, _CONCURRENCY = 1, 8
_CLAIM = BatchLimit(size=32 << 20, events=10_000)


def judge_rate(stores, count, seconds):
    with (
        scratch_folder() as folder,
        Provider(lambda call: Reply(seconds=_JUDGE_SECONDS)) as provider,
        running_nodes(folder, count, stores.new()) as nodes,
    ):
        client = nodes[0].client()
        approve(client)
        judge = create_judge(client, add_key(client, provider, concurrency=_CONCURRENCY))
        client.send(
            *(generation() for _ in range(int((seconds + 60) * count * _CONCURRENCY / _JUDGE_SECONDS)))
        )
        eventually(lambda: provider.most_running == count * _CONCURRENCY)
        time.sleep(3 * _JUDGE_SECONDS)

        def scored():
            return client.summary(judge)["coverage"]["scored"], time.monotonic()

        before, began = scored()
        time.sleep(seconds)
        after, ended = scored()
        return (after - before) / (ended - began)


def judge(seconds):
    with Stores() as stores:
        one, two = (judge_rate(stores, count, seconds) for count in (1, 2))
    yield "Judged a second, one node and two", f"{one:.1f}, {two:.1f}"
    yield "Two nodes over one (goal: 1.8)", f"{two / one:.2f}"


def inbox(seconds):
    """Each generation is written, claimed, read and deleted, as two nodes would do it."""
    bodies = sdk_batches()
    batches = [pack(read_batch(next(bodies), now_micros()).events) for _ in range(40)]
    with (
        Stores(own=True) as stores,
        scratch_folder() as folder,
        closing(Store(Settings(data=folder, database_url=stores.new_database()))) as store,
        ThreadPoolExecutor(2) as pool,
    ):

        def cycle(end):
            events = 0
            while time.monotonic() < end:
                deque(
                    each.result() for each in [store.inbox.appender.append(1, [batch]) for batch in batches]
                )
                while entries := store.inbox.leases.claim(1, _CLAIM):
                    events += sum(packed.event_count for packed in store.inbox.leases.read(entries).values())
                    store.inbox.leases.finish(entries)
            return events

        def used():
            server = psutil.Process(stores.postgres.process.pid)
            cpu = sum(sum(each.cpu_times()[:4]) for each in [server, *server.children()])
            with store.database.read() as connection:
                return cpu, connection.exec_driver_sql("SELECT pg_current_wal_lsn() - '0/0'").scalar()

        before, began = used(), time.monotonic()
        events = sum(pool.map(cycle, [began + seconds] * 2))
        elapsed, (cpu, log) = time.monotonic() - began, (b - a for a, b in zip(before, used(), strict=True))
    yield "Generations a second through PostgreSQL's inbox", f"{events / elapsed:,.0f}"
    yield "PostgreSQL's CPU and log for each", f"{cpu / events * 1e6:.0f} µs, {log / events:,.0f} bytes"


def faults(seconds):
    with scratch_folder() as folder:
        happened = live_through_faults(folder, seconds, LEASE // SECOND)
    yield from ((f"Under faults: {name}", value) for name, value in happened.items())
    yield "Lost or repeated events, results or reports", "none (checked)"


if __name__ == "__main__":
    run_parts(__doc__, judge, inbox, faults)
