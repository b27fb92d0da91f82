import threading
import uuid
from contextlib import closing

import pytest
import sqlalchemy as sa

from assay.errors import Unavailable
from assay.events.event import Event
from assay.events.packing import pack
from assay.store.database import Database
from assay.store.inbox import rewrite as inbox_rewrite
from assay.store.inbox.entries import Inbox
from assay.store.inbox.leases import BatchLimit
from assay.store.inbox.rewrite import rewrite_inbox
from assay.store.tables.queues import inbox as table

pytestmark = pytest.mark.one_machine

ONE = BatchLimit(size=1, events=1)


@pytest.fixture
def inbox(tmp_path):
    with closing(Database.at(tmp_path / "inbox.db")) as database:
        table.create(database.engine)
        with closing(Inbox(database, 1 << 30)) as opened:
            yield opened


def append(inbox, *users):
    events = [Event(str(uuid.uuid4()), "e", user, 1, {"text": user * 5000}, 1) for user in users]
    inbox.appender.append(1, [pack(events)]).result(timeout=20)


def users(inbox):
    return [event.distinct_id for event in inbox.events_of(1)]


def test_capture_and_the_drain_go_on_while_the_copy_is_made(inbox, tmp_path, monkeypatch):
    for batch in (["stored"], ["claimed"], ["edited", "kept"], ["private"]):
        append(inbox, *batch)
    inbox.remove(1, lambda event: event.distinct_id == "private", only_set_aside=False)
    catch_up = inbox_rewrite._catch_up

    def after_other_work(*arguments):
        monkeypatch.undo()
        changed = catch_up(*arguments)
        inbox.leases.finish(inbox.leases.claim(1, ONE))
        inbox.leases.claim(1, ONE)
        inbox.remove(1, lambda event: event.distinct_id == "edited", only_set_aside=False)
        for user in ("new", "gone again"):
            append(inbox, user)
        inbox.remove(1, lambda event: event.distinct_id == "gone again", only_set_aside=False)
        return changed

    monkeypatch.setattr(inbox_rewrite, "_catch_up", after_other_work)
    rewrite_inbox(inbox.database)

    append(inbox, "later")
    assert users(inbox) == ["claimed", "kept", "new", "later"]
    assert [entry.id for entry in inbox.leases.claim(1, BatchLimit(size=1 << 20, events=100))] == [3, 5, 7]
    assert inbox.database.all(sa.text("PRAGMA auto_vacuum")) == [(2,)]
    assert not any(b"private" in file.read_bytes() for file in tmp_path.iterdir())


def test_nothing_that_is_accepted_meanwhile_is_lost(inbox):
    rewritten, accepted = threading.Event(), []

    def capture():
        while not rewritten.is_set():
            append(inbox, user := str(len(accepted)))
            accepted.append(user)

    (sender := threading.Thread(target=capture)).start()
    try:
        for _ in range(10):
            rewrite_inbox(inbox.database)
    finally:
        rewritten.set()
        sender.join()
    assert users(inbox) == accepted != []


def test_a_long_reader_keeps_the_file_and_no_copy_stays(inbox, tmp_path):
    append(inbox, "ann")
    with inbox.database.snapshot(), pytest.raises(Unavailable):
        rewrite_inbox(inbox.database)
    assert (users(inbox), list(tmp_path.glob("*.new*"))) == (["ann"], [])
