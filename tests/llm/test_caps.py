"""The daily caps on calls and cost."""

import asyncio
from datetime import timedelta

import pytest

from assay.llm import budget
from assay.llm.budget import Budget, Payer
from assay.llm.failures import OverCap
from assay.scoring.notices import NOTICE
from assay.times import now
from tests.support.client import eventually, generation
from tests.support.providers import HANG, Reply, add_key, create_judge


def traffic(count, **options):
    return [generation(f"Reply {number}", **options) for number in range(count)]


def spending(assay):
    return assay.get("llm_analytics/spending/")


@pytest.fixture
def notices(server, monkeypatch):
    """Reports consume the queue, so notices are noted on their way in."""
    queued, add = [], server.services.store.jobs.add

    def noting(new, within=None):
        queued.extend(job for job in new if job.kind == NOTICE)
        add(new, within)

    monkeypatch.setattr(server.services.store.jobs, "add", noting)
    return queued


def test_over_the_call_cap_targets_are_skipped_with_one_notice_a_day(
    assay, provider, key, notices, monkeypatch
):
    assay.patch("", {"daily_call_cap": 7})
    judge = create_judge(assay, key)
    for _ in range(2):
        assay.send(*traffic(10))
        counts = assay.settled(judge)["counts"]

    assert (counts["pass"], counts["skipped"], len(provider.calls)) == (7, 13, 7)
    assert {result["skip_reason"] for result in assay.results(judge)} == {None, "daily_call_cap_reached"}
    assert len([job for job in notices if job.subject == judge["id"]]) == 1

    monkeypatch.setattr(budget, "now", lambda: now() + timedelta(days=1))
    assay.send(*traffic(10))
    assert assay.settled(judge)["counts"]["pass"] == 14
    eventually(lambda: len([job for job in notices if job.subject == judge["id"]]) == 2)


def test_the_cost_cap_is_never_passed_and_little_of_it_goes_unused(assay, provider):
    provider.answer = lambda call: Reply(input_tokens=100, output_tokens=900, seconds=0.02)
    key = add_key(assay, provider, prices={"input": 1, "output": 1})
    judge = create_judge(assay, key, daily_cost_cap_usd=0.02, options={"max_output_tokens": 1000})
    assay.send(*traffic(40))
    assay.settled(judge)

    # Each call costs 0.001, and 0.003 is held for it while it runs.
    assert 17 <= len(provider.calls) <= 20
    assert spending(assay)["cost_usd"] == pytest.approx(len(provider.calls) / 1000)
    skipped = [result for result in assay.results(judge) if result["skip_reason"]]
    assert {result["skip_reason"] for result in skipped} == {"daily_cost_cap_reached"}
    assert "evaluation's daily cap" in skipped[0]["reasoning"]


def test_retries_count_and_an_evaluations_cap_binds_only_itself(assay, provider, key):
    provider.answer = lambda call: "Hm." if "Capped" in call.system else None
    capped = create_judge(assay, key, daily_call_cap=4, evaluation_config={"prompt": "Capped"})
    free = create_judge(assay, key)
    assay.send(*traffic(6))

    assert assay.settled(capped)["counts"]["skipped"] == 6
    assert assay.settled(free)["counts"]["pass"] == 6
    calls = {row["evaluation_id"]: row["calls"] for row in spending(assay)["evaluations"]}
    assert calls == {capped["id"]: 4, free["id"]: 6}


def test_a_call_under_way_is_on_the_books_at_its_highest_cost(assay, provider, key):
    provider.answer = lambda call: HANG
    judge = create_judge(assay, key)
    assay.send(generation())
    eventually(lambda: provider.running)

    assert spending(assay)["cost_usd"] > 4096 * 0.6e-6
    assay.edit(judge, enabled=False)


def test_two_nodes_share_one_cap(server, assay, provider):
    store = server.services.store
    project = store.accounts.project(assay.project_id).model_copy(update={"daily_call_cap": 50})
    nodes = [Budget(store.database), Budget(store.database)]

    async def race():
        asking = [node.reserve(project, Payer(), 0) for _ in range(40) for node in nodes]
        return await asyncio.gather(*asking, return_exceptions=True)

    assert sum(not isinstance(answer, OverCap) for answer in asyncio.run(race())) == 50


def test_a_backfill_waits_at_half_the_cap_and_leaves_the_rest_to_live_traffic(assay, provider, key):
    assay.patch("", {"daily_call_cap": 20})
    assay.send(*traffic(15, ago=timedelta(hours=1)))
    judge = create_judge(assay, key)
    backfills = f"evaluations/{judge['id']}/backfills/"
    estimate = assay.post(f"{backfills}estimate/", {"window_start": "-1d"})
    assert (estimate["total_units"], estimate["estimated_cost_usd"] > 0) == (15, True)
    backfill = f"{backfills}{assay.post(backfills, {'window_start': '-1d'})['id']}/"

    eventually(lambda: "Backfills stop at 50%" in str(assay.get(backfill)))
    assert len(provider.calls) == 10
    assay.send(*traffic(10))
    assert assay.settled(judge)["counts"] == {"pass": 20, "fail": 0, "na": 0, "skipped": 0}

    assay.patch("", {"daily_call_cap": 100})
    eventually(lambda: assay.get(backfill)["status"] == "completed")
    assert (assay.summary(judge)["counts"]["pass"], len(provider.calls)) == (25, 25)


def test_another_judges_calls_do_not_keep_a_capped_one_waiting(assay, provider, key):
    provider.answer = lambda call: HANG
    busy = create_judge(assay, key)
    assay.send(generation())
    eventually(lambda: provider.running)
    capped = create_judge(assay, key, daily_cost_cap_usd=0.0001)
    assay.send(generation())

    assert assay.settled(capped)["counts"]["skipped"] == 1
    assert provider.running
    assay.edit(busy, enabled=False)
