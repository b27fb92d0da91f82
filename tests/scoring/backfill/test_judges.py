import threading
from datetime import timedelta

from tests.scoring.backfill.test_backfill import backfill, finished, start
from tests.support.client import eventually, generation
from tests.support.erasing import erase
from tests.support.providers import HANG, Failure, add_key, create_judge


def test_a_rerun_gets_past_prompts_that_break_the_provider_and_pays_for_the_others_once(assay, provider):
    judge = create_judge(assay, add_key(assay, provider, concurrency=2))
    replies = ["garbled", "poison one", "fine", "poison two", "fine"]
    assay.send(*(generation(reply, ago=timedelta(minutes=n + 1)) for n, reply in enumerate(replies)))
    assay.settled(judge)
    provider.calls.clear()
    provider.answer = lambda call: (
        Failure(500) if "poison" in call.user else "No JSON." if "garbled" in call.user else None
    )

    done = backfill(assay, judge, rerun_existing=True)
    assert (done["status"], done["dispatched_count"]) == ("completed", 2)
    assert sum("garbled" in call.user for call in provider.calls) == 2
    assert assay.summary(judge)["counts"]["pass"] == 5


def test_it_sends_no_text_that_was_erased_while_it_ran(assay, provider):
    theirs = [generation("private", ago=timedelta(hours=1)) | {"distinct_id": "leaver"} for _ in range(200)]
    assay.send(*theirs, generation("newest"))
    judge = create_judge(assay, add_key(assay, provider, concurrency=2))
    erased = threading.Event()
    provider.answer = lambda call: erased.wait(50) and None

    running = start(assay, judge)
    eventually(lambda: provider.calls)
    erase(assay, distinct_id="leaver")
    erased.set()
    assert finished(assay, judge, running)["dispatched_count"] == 1  # with no pause for each erased target
    assert ["private" in call.user for call in provider.calls] == [False]


def test_a_cancelled_backfill_hangs_up_and_says_how_many_it_scored(assay, provider):
    assay.send(*(generation() for _ in range(10)))
    judge = create_judge(assay, add_key(assay, provider, concurrency=2))
    provider.answer = lambda call: HANG if len(provider.calls) > 3 else None
    path = f"evaluations/{judge['id']}/backfills/{start(assay, judge)['id']}/"
    eventually(lambda: provider.running)
    assay.post(f"{path}cancel/")
    eventually(lambda: assay.get(path)["dispatched_count"] == 3 and not provider.running)
    assert (assay.summary(judge)["total"], len(provider.calls)) == (3, 4)


def test_what_it_has_paid_for_is_stored_before_a_slow_page_ends(assay, provider):
    assay.send(*(generation() for _ in range(10)))
    judge = create_judge(assay, add_key(assay, provider, concurrency=2))
    provider.answer = lambda call: HANG if len(provider.calls) > 3 else None
    path = f"evaluations/{judge['id']}/backfills/{start(assay, judge)['id']}/"
    eventually(lambda: assay.get(path)["dispatched_count"] == 3)
    assert (assay.get(path)["status"], assay.summary(judge)["total"]) == ("running", 3)
    assay.post(f"{path}cancel/")
