"""Several nodes on shared stores, and the faults that they must live through."""

import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from itertools import pairwise

import httpx2

from tests.support.client import eventually, generation
from tests.support.crashing import stamped_anew
from tests.support.mail import MailServer
from tests.support.providers import Provider, Reply, add_key, approve, create_judge
from tests.support.reporting import PASSES_WHEN_OK, add_report, runs
from tests.support.servers import PROJECT_TOKEN, ServerProcess
from tests.support.stores import Stores, as_environment

_ADDRESS = "team@example.com"


@contextmanager
def running_nodes(folder, count, settings, lease_seconds=None):
    """They start at the same moment, so on empty stores they race to migrate."""
    nodes = [ServerProcess(folder / f"node-{n}", **as_environment(settings)) for n in range(count)]
    with ExitStack() as started:
        for node in nodes:
            if lease_seconds:
                shorten = f"import assay.store.jobs as jobs; jobs.LEASE = {lease_seconds}_000_000"
                node.program = ("-c", f"{shorten}; import assay.cli; assay.cli.main()")
            node.launch()
            started.callback(node.kill)
        for node in nodes:
            eventually(node.is_ready, 120)
        yield nodes


def live_through_faults(folder, seconds, lease_seconds):
    """Each kind of fault once, and on for `seconds`. Asserts the promises, and returns what happened."""
    with (
        Stores(own=True) as stores,
        MailServer() as mail,
        Provider(lambda call: Reply(seconds=0.2)) as provider,
        running_nodes(folder, 3, stores.new() | {"smtp_url": mail.url}, lease_seconds) as nodes,
    ):
        checks = _evaluations(nodes[0].client(), provider)
        at_once = {"trigger_threshold": 1, "cooldown_minutes": 0, "daily_run_cap": 1000}
        target = {"type": "email", "value": _ADDRESS}
        report = add_report(nodes[1].client(), checks["inline"], target, **at_once)
        with _Senders(nodes) as senders:
            faults = _cause_faults(nodes, stores, seconds, lease_seconds)
        assert set(senders.statuses) <= {200, 503, "no answer"}, senders.statuses
        for node in nodes:
            eventually(node.is_ready)
        client = nodes[2].client()
        _check_results(client, checks, senders.accepted)
        sent = _check_reports(client, report, mail, len(senders.accepted))
    return {"events": len(senders.accepted), "answers": dict(senders.statuses), "faults": dict(faults)} | sent


def _evaluations(client, provider):
    approve(client)
    client.patch("", {"daily_call_cap": 10**9, "daily_cost_cap_usd": 10**6})
    some = [{"rollout_percentage": 10}]
    return {
        "inline": client.hog(PASSES_WHEN_OK),
        "trace": client.hog(
            "return true", target="trace", target_config={"window_seconds": 1}, conditions=some
        ),
        "judge": create_judge(client, add_key(client, provider), conditions=some),
    }


def _cause_faults(nodes, stores, seconds, lease_seconds):
    draw, caused, end = random.Random(0), Counter(), time.monotonic() + seconds

    def restart(server):
        server.kill()
        time.sleep(1)
        server.start()

    def freeze(node):
        node.process.send_signal(signal.SIGSTOP)
        time.sleep(lease_seconds + 3)
        node.process.send_signal(signal.SIGCONT)

    faults = {
        "node killed": lambda: restart(draw.choice(nodes)),
        "node frozen": lambda: freeze(draw.choice(nodes)),
        "PostgreSQL crashed": lambda: restart(stores.postgres),
        "ClickHouse killed": lambda: restart(stores.clickhouse),
    }
    while not caused or time.monotonic() < end:
        for name, cause in faults.items():
            time.sleep(draw.uniform(1, 3))
            cause()
            caused[name] += 1
    return caused


def _check_results(client, checks, accepted):
    client.wait_until_stored()
    stored = client.sql("SELECT groupArray(toString(uuid)) FROM events WHERE event = '$ai_generation'")
    assert sorted(stored[0][0]) == sorted(accepted)
    for check in checks.values():
        eventually(lambda check=check: client.summary(check)["coverage"]["queued"] == 0, 300)
        coverage = client.summary(check)["coverage"]
        assert coverage["scored"] + coverage["sampled_out"] == coverage["seen"] == len(accepted), coverage
        results = client.sql(
            "SELECT count(), uniqExact(properties.$ai_target_id) FROM events"
            " WHERE event = '$ai_evaluation' AND properties.$ai_evaluation_id = {id}",
            id=check["id"],
        )
        assert results == [[coverage["scored"]] * 2]


def _check_reports(client, report, mail, events):
    def all_delivered():
        found = runs(client, report)[::-1]
        done = all(run["delivery_status"] == "delivered" for run in found)
        return done and sum(run["metadata"]["total_runs"] for run in found) >= events and found

    found = eventually(all_delivered, 180)
    assert sum(run["metadata"]["total_runs"] for run in found) == events
    assert all(earlier["period_end"] == later["period_start"] for earlier, later in pairwise(found))
    ids = [message["Message-ID"] for message in mail.to(_ADDRESS)]
    assert sorted(id[1:37] for id in set(ids)) == sorted(run["id"] for run in found)
    return {"reports": len(found), "mails": len(ids)}


class _Senders:
    """Clients that retry at any node until they get a 200, and often send to two nodes at once."""

    def __init__(self, nodes):
        self.accepted, self.statuses = [], Counter()
        self._urls, self._stop = [node.url for node in nodes], threading.Event()
        self._pool = ThreadPoolExecutor(6)
        self._http = httpx2.Client(headers={"Authorization": f"Bearer {PROJECT_TOKEN}"}, timeout=3)

    def __enter__(self):
        self._running = [self._pool.submit(self._send, random.Random(seed)) for seed in range(2)]
        return self

    def __exit__(self, *_):
        self._stop.set()
        with closing(self._http), self._pool:
            for sender in self._running:
                sender.result()

    def _send(self, draw):
        while not self._stop.wait(0.2):
            batch = [generation(draw.choice(["ok", "bad"])) for _ in range(draw.randint(1, 20))]
            del batch[0]["timestamp"]  # each node would stamp it with its own clock
            copies = [self._pool.submit(self._deliver, batch) for _ in range(draw.choice([1, 1, 2]))]
            for copy in copies:
                copy.result()
            self.accepted += [event["uuid"] for event in batch]

    def _deliver(self, batch):
        def is_accepted():
            body = {"batch": stamped_anew(batch)}
            try:
                reply = self._http.post(f"{random.choice(self._urls)}/i/v1/ai/events", json=body)
            except httpx2.TransportError:
                self.statuses["no answer"] += 1
                return False
            self.statuses[reply.status_code] += 1
            assert reply.status_code != 503 or "Retry-After" in reply.headers
            return reply.status_code == 200

        eventually(is_accepted, 120)
