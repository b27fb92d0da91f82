"""The work that goes on side by side between a start of the server and its kill."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import httpx2

from tests.support.fault_traffic import Promises

_PAUSE_SECONDS = 0.05


class Errands:
    """Each runs in a thread of its own, until it is done or the kill cuts it off."""

    def __init__(self, users, seconds_taken):
        self._users, self._seconds_taken = users, seconds_taken
        self._pool, self._running = ThreadPoolExecutor(16), {}
        self.killing = threading.Event()
        self.begun, self.answered = set(), set()
        """The names of the calls at which a kill can be aimed."""
        self.backfilled = set()
        self.promises_of_backup = None

    def start(self, errand, *arguments, after=0):
        self._running[self._pool.submit(self._run, errand, arguments, after)] = errand

    def are_done(self):
        """All but the talking, which never ends. Raises what any of them has raised."""
        for future in self._running:
            if future.done():
                future.result()
        return all(future.done() for future, errand in self._running.items() if errand != self.talk)

    def join(self):
        self._pool.shutdown()
        for future in self._running:
            future.result()

    def talk(self, clients, user):
        while not self.killing.wait(_PAUSE_SECONDS):
            if not user.outbox:
                user.take_a_turn()
            user.send_next(user.draw.choice(clients))

    def catch_up(self, client, user):
        user.send_all(client)

    def erase(self, client, user):
        """Their last turn is still in the inbox, or with the judge."""
        user.take_a_turn()
        user.send_all(client)
        user.is_being_erased = True
        self._call("erasure", lambda: client.post("erasures/", {"distinct_id": user.secret}))
        user.erased_at = time.monotonic()
        if user.draw.random() < 0.3:
            user.retried_after_erasure = True
            user.send(client, user.last_batch)

    def expire(self, client, user):
        """In two months, since retention deletes one at a time."""
        for days in (60, 100):
            user.take_a_turn(ago=timedelta(days=days))
        user.send_all(client)
        count = "SELECT count() FROM events WHERE event != '$ai_evaluation' AND toString(uuid) IN {uuids}"
        while client.sql(count, uuids=list(user.accepted)) != [[len(user.accepted)]]:
            if self.killing.wait(_PAUSE_SECONDS):
                return
        self._call("retention", lambda: set_off_retention(client))

    def backfill(self, client, evaluation):
        accepted = set().union(*Promises.to(self._users).accepted.values())
        plan = {"window_start": "all", "conditions": []}
        self._call("backfill", lambda: client.post(f"evaluations/{evaluation['id']}/backfills/", plan))
        self.backfilled = accepted

    def back_up(self, client, file):
        before = Promises.to(self._users)
        self._call(
            "backup", lambda: file.write_bytes(client.http.get("/api/backup/").raise_for_status().content)
        )
        self.promises_of_backup = before.or_those_of(Promises.to(self._users))

    def _call(self, name, call):
        self.begun.add(name)
        began = time.monotonic()
        call()
        self._seconds_taken[name] = time.monotonic() - began
        self.answered.add(name)

    def _run(self, errand, arguments, after):
        try:
            if not self.killing.wait(after):
                errand(*arguments)
        except httpx2.TransportError:
            if not self.killing.is_set():
                raise


def set_off_retention(client):
    """A new setting is applied within seconds, and the same one only every hour."""
    days = client.get("")["retention_days"] or 0
    client.patch("", {"retention_days": 10 + (days + 1) % 21})
