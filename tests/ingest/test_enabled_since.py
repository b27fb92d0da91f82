"""An evaluation scores what is accepted after it is switched on, whatever the clock says."""

from datetime import timedelta

from assay.evaluations.repository import Evaluations
from assay.store.tables.evaluations import evaluations
from assay.times import now
from tests.support.client import generation


def seen_and_scored(assay, check):
    coverage = assay.settled(check)["coverage"]
    return coverage["seen"], coverage["scored"]


def test_an_evaluation_switched_on_under_a_fast_clock_scores_what_follows(assay, monkeypatch):
    with monkeypatch.context() as fast:
        fast.setattr("assay.evaluations.repository.now", lambda: now() + timedelta(hours=1))
        check = assay.hog("return true")
    assay.send(*[generation() for _ in range(100)])
    assert seen_and_scored(assay, check) == (100, 100)


def test_what_waited_when_it_was_switched_on_is_not_attempted(assay, server, monkeypatch):
    def capture():
        assay.post("/batch/", {"api_key": assay.token, "batch": [generation()]})

    switched_on = assay.hog("return true", enabled=False)
    with monkeypatch.context() as stalled:
        stalled.setattr(server.services.store.inbox.leases, "claim", lambda *_: [])
        stalled.setattr(server.services.store.inbox, "catch_up", lambda *_: None)
        stalled.setattr("assay.evaluations.repository.now", lambda: now() - timedelta(hours=1))
        capture()
        created = assay.hog("return true")
        assay.edit(switched_on, enabled=True)
        capture()
        assay.edit(created, name="An edit does not switch it on again")
    assay.wait_until_stored()
    assert [seen_and_scored(assay, check) for check in (created, switched_on)] == [(2, 1), (2, 1)]


def test_scoring_goes_on_when_the_inbox_counts_from_one_again(assay, server):
    check, store = assay.hog("return true"), server.services.store
    of_another_inbox = {"enabled_after": 10**12, "revision": evaluations.c.revision + 1}
    store.database.change(
        evaluations.update().where(evaluations.c.id == check["id"]).values(of_another_inbox)
    )
    Evaluations(store.database, store.inbox)  # as at a start
    assay.send(generation())
    assert seen_and_scored(assay, check) == (1, 1)
