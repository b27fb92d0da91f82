"""Kills a server at random moments while clients send and retry."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import httpx2

from tests.support.client import generation
from tests.support.servers import PROJECT_TOKEN


def send_while_killing(server, kills, seed=0):
    """Returns the uuids of the events that were acknowledged."""
    stop, draw = threading.Event(), random.Random(seed)
    with ThreadPoolExecutor(3) as pool:
        senders = [pool.submit(_send_and_retry, server.url, stop, random.Random(seed + n)) for n in range(3)]
        try:
            for _ in range(kills):
                time.sleep(draw.uniform(0.2, 1.5))
                server.kill()
                server.start()
        finally:
            stop.set()
    return [uuid for sender in senders for uuid in sender.result()]


def _send_and_retry(url, stop, draw):
    accepted = []
    with httpx2.Client(base_url=url, headers={"Authorization": f"Bearer {PROJECT_TOKEN}"}) as http:
        while not stop.is_set():
            batch = [generation(draw.choice(["good", "bad"])) for _ in range(draw.randint(1, 100))]
            # Now and then an acknowledgement is "lost", and an accepted batch is sent again.
            for _ in range(2 if draw.random() < 0.1 else 1):
                give_up = time.monotonic() + 120
                while not _is_accepted(http, batch):
                    assert time.monotonic() < give_up
                    time.sleep(0.05)
            accepted += [event["uuid"] for event in batch]
            time.sleep(0.02)
    return accepted


def stamped_anew(batch):
    """As from a client that gives every other event a new timestamp at each try."""
    now = datetime.now(UTC).isoformat()
    return [event | {"timestamp": now} if position % 2 else event for position, event in enumerate(batch)]


def _is_accepted(http, batch):
    try:
        return http.post("/i/v1/ai/events", json={"batch": stamped_anew(batch)}).status_code == 200
    except httpx2.TransportError:
        return False
