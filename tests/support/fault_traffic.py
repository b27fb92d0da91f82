"""An agent's traffic for the fault run, and the record of what the server has promised about it."""

import random
import re
import uuid
from collections import deque
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from tests.support.client import generation
from tests.support.crashing import stamped_anew

SECRET = re.compile("SECRET[0-9a-f]{12}")


class User:
    """Their secret is their id, and stands in all that they say and in the ids of their sessions."""

    def __init__(self, seed, is_of_the_past=False):
        self.draw = random.Random(seed)
        self.secret = f"SECRET{self.draw.getrandbits(48):012x}"
        self.is_of_the_past = is_of_the_past
        """Whether their events are backdated, for retention to delete."""
        self.outbox = deque()
        self.sent, self.accepted = set(), set()
        self.last_batch = None
        self.is_being_erased = False
        self.erased_at = None
        self.retried_after_erasure = False
        self._session, self._history = None, []

    def take_a_turn(self, ago=timedelta()):
        """Put a trace in the outbox. Only its root span, which is sent last, names the user."""
        if not self._history or self.is_of_the_past or self.draw.random() < 0.3:
            self._session, self._history = f"{self.secret}-{self._new_id()}", []
        at, trace_id, root_id = datetime.now(UTC) - ago, self._new_id(), self._new_id()
        shared = {"$ai_trace_id": trace_id, "$ai_session_id": self._session}
        question = f"Remember {self.secret} for me."
        self._history.append({"role": "user", "content": question})
        for _ in range(self.draw.randint(1, 3)):
            reply = self.draw.choice(["good", "bad"])
            step = shared | {"$ai_parent_id": root_id, "$ai_span_id": self._new_id()}
            call = generation(reply, at=at, properties=step | {"$ai_input": list(self._history)})
            tool = step | {"$ai_span_id": self._new_id(), "$ai_input_state": question}
            unnamed = {"uuid": self._new_id(), "distinct_id": trace_id}
            self.outbox.append([call | unnamed, self._span(trace_id, at, tool)])
            self._history.append({"role": "assistant", "content": reply})
        root = shared | {"$ai_span_id": root_id, "$ai_input_state": question}
        if self.draw.random() < 0.5:
            self.outbox.append([self._span(self.secret, at, root)])
        else:
            self.outbox.append([self._span(trace_id, at, root | {"metadata": {"user_id": self.secret}})])

    def send_next(self, client):
        """A batch leaves the outbox with its answer, so one that is cut off is sent again."""
        batch = self.outbox[0]
        uuids = {event["uuid"] for event in batch}
        self.sent |= uuids
        self.send(client, batch)
        self.accepted |= uuids
        self.last_batch = self.outbox.popleft()
        if self.draw.random() < 0.15:  # as if the answer had been lost
            self.send(client, batch)

    def send_all(self, client):
        while self.outbox:
            self.send_next(client)

    def send(self, client, batch):
        if not self.is_of_the_past:
            batch = stamped_anew(self.draw.sample(batch, len(batch)))
        headers = {"Authorization": f"Bearer {client.token}"}
        client.request("POST", "/i/v1/ai/events", 200, json={"batch": batch}, headers=headers)

    def _span(self, distinct_id, at, properties):
        event = {"event": "$ai_span", "uuid": self._new_id(), "distinct_id": distinct_id}
        return event | {"timestamp": at.isoformat(), "properties": properties}

    def _new_id(self):
        return str(uuid.UUID(int=self.draw.getrandbits(128), version=4))


@dataclass(frozen=True)
class Promises:
    """What must hold of the data from one moment on. Users are known by their secrets."""

    accepted: dict[str, set[str]]
    """By user, the uuids that must be stored unless the user is erased."""
    sent: dict[str, set[str]]
    """By user, the uuids that may be stored."""
    erased: set[str]
    being_erased: set[str]
    """The call had no answer, so either all of their events are stored or none."""

    @classmethod
    def to(cls, users):
        present = [user for user in users if not user.is_of_the_past]
        return cls(
            accepted={user.secret: set(user.accepted) for user in present if not user.erased_at},
            sent={user.secret: set(user.sent) for user in present},
            erased={user.secret for user in users if user.erased_at},
            being_erased={user.secret for user in users if user.is_being_erased},
        )

    def or_those_of(self, later):
        """For a snapshot that was taken at some moment between the two."""
        being_erased = (later.erased | later.being_erased) - self.erased
        return Promises(self.accepted, later.sent, self.erased, being_erased)
