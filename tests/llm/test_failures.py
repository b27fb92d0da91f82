"""A provider that fails, in part or altogether."""

import pytest

from assay.llm import caller, throttle
from assay.scoring.queue import lane
from tests.llm.faults import judge_through_faults
from tests.support.client import eventually, generation
from tests.support.providers import HANG, Failure, Reply, add_key, approve, create_judge
from tests.support.servers import free_port


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(throttle, "PATIENCE_SECONDS", 0.5)
    monkeypatch.setattr(throttle, "MAX_PROBE_GAP_SECONDS", 0.8)
    monkeypatch.setattr(lane, "_MAX_BACKOFF_SECONDS", 0.05)
    monkeypatch.setattr(caller, "STRIKES", 3)


def paused(assay, judge):
    return eventually(lambda: (now := assay.get(f"evaluations/{judge['id']}/"))["status_reason"] and now)


def traffic(count):
    return [generation(f"Reply {number}") for number in range(count)]


def test_faults_and_a_kill_leave_one_true_outcome_each_within_the_cap(tmp_path):
    aftermath = judge_through_faults(tmp_path / "data", generations=300, call_cap=330)

    assert aftermath.outcomes["scored"] > 150
    assert aftermath.outcomes["daily_call_cap_reached"] > 0


def test_an_outage_keeps_the_backlog_shows_why_and_ends_unaided(assay, provider):
    provider.answer = lambda call: Failure(503, "Down for repairs.")
    judge = create_judge(assay, add_key(assay, provider, concurrency=4))
    check = assay.hog("return true")
    assay.send(*traffic(60))

    waiting = paused(assay, judge)
    assert (waiting["status"], waiting["enabled"]) == ("error", True)
    assert waiting["status_reason"] == "provider_unavailable"
    assert "Down for repairs." in waiting["status_reason_detail"]
    before = len(provider.calls)
    eventually(lambda: len(provider.calls) > before + 1)
    assert len(provider.calls) < 20
    assert assay.summary(judge)["coverage"]["queued"] == 60
    assert assay.summary(check)["counts"]["pass"] == 60

    provider.answer = None
    assert assay.settled(judge)["counts"] == {"pass": 60, "fail": 0, "na": 0, "skipped": 0}
    assert assay.get(f"evaluations/{judge['id']}/")["status"] == "active"


def test_a_lone_target_is_not_blamed_for_an_outage(assay, provider, key):
    provider.answer = lambda call: Failure(500)
    judge = create_judge(assay, key)
    assay.send(generation())
    eventually(lambda: len(provider.calls) > caller.STRIKES + 2)

    provider.answer = None
    assert assay.settled(judge)["counts"]["pass"] == 1


def test_a_server_that_is_off_costs_no_calls(assay, provider):
    key = add_key(assay, provider, base_url=f"http://127.0.0.1:{free_port()}/v1")
    assert key["state"] == "error"
    judge = create_judge(assay, key)
    assay.send(*traffic(10))

    assert "cannot be reached" in paused(assay, judge)["status_reason_detail"]
    eventually(lambda: assay.get("llm_analytics/spending/")["calls"] == 0)
    assay.patch(f"llm_analytics/provider_keys/{key['id']}/", {"base_url": provider.url})
    assert assay.settled(judge)["counts"]["pass"] == 10


def test_retry_after_is_honoured_by_every_target(assay, provider):
    answers = iter([Failure(429, retry_after=1.5)])
    provider.answer = lambda call: next(answers, None)
    judge = create_judge(assay, add_key(assay, provider, concurrency=1))
    assay.send(*traffic(3))

    assert paused(assay, judge)["status_reason"] == "provider_key_rate_limited"
    assert assay.settled(judge)["counts"]["pass"] == 3
    assert provider.calls[1].at - provider.calls[0].at >= 1.5


def test_rate_limits_lower_the_concurrency(assay, provider):
    provider.answer = lambda call: Failure(429) if provider.running >= 4 else Reply(seconds=0.05)
    judge = create_judge(assay, add_key(assay, provider, concurrency=32))
    assay.send(*traffic(80))

    assert assay.settled(judge)["counts"]["pass"] == 80
    assert len(provider.calls) < 2 * 80


@pytest.mark.parametrize("fault", [Failure(500, "It crashed."), HANG])
def test_a_target_that_always_fails_while_others_succeed_is_skipped(assay, provider, fault):
    provider.answer = lambda call: fault if "poison" in call.user else None
    judge = create_judge(assay, add_key(assay, provider, timeout_seconds=1))
    assay.send(generation("poison"), *traffic(5))

    assert assay.settled(judge)["counts"] == {"pass": 5, "fail": 0, "na": 0, "skipped": 1}
    assert {result["skip_reason"] for result in assay.results(judge)} == {None, "provider_error"}


def test_a_bad_key_pauses_stays_editable_and_catches_up_once_replaced(assay, provider, caplog):
    key = add_key(assay, provider, api_key="sk-old-0123456789abcdef")
    judge = create_judge(assay, key)
    provider.secret = "sk-new-0123456789abcdef"
    assay.send(*traffic(30))

    waiting = paused(assay, judge)
    assert (waiting["status"], waiting["status_reason"]) == ("error", "provider_key_invalid")
    marked = assay.get(f"llm_analytics/provider_keys/{key['id']}/")
    assert marked["state"] == "invalid"
    assert "sk-old-0123456789abcdef" not in f"{waiting}{marked}{caplog.text}"
    assert assay.edit(judge, name="Renamed")["status"] == "error"
    assert create_judge(assay, key, status=400)["code"] == "provider_key_invalid"

    assay.patch(f"llm_analytics/provider_keys/{key['id']}/", {"api_key": provider.secret})
    assert assay.settled(judge)["counts"] == {"pass": 30, "fail": 0, "na": 0, "skipped": 0}


@pytest.mark.parametrize(
    ("failure", "reason"),
    [
        (
            Failure(429, "You exceeded your current quota.", "insufficient_quota"),
            "provider_key_quota_exceeded",
        ),
        (Failure(403, "Not in your region."), "provider_key_permission_denied"),
        (Failure(404, "No such model.", "model_not_found"), "model_not_found"),
    ],
)
def test_what_only_a_person_can_mend_pauses_and_skips_nothing(assay, provider, key, failure, reason):
    provider.answer = lambda call: failure
    judge = create_judge(assay, key)
    assay.send(generation())

    assert paused(assay, judge)["status_reason"] == reason
    assert assay.summary(judge)["coverage"]["queued"] == 1


def test_a_model_that_rejects_everything_pauses_before_the_backlog_is_lost(assay, provider):
    provider.answer = lambda call: Failure(400, "That is not a valid model id.")
    judge = create_judge(assay, add_key(assay, provider, concurrency=1))
    assay.send(*traffic(30))

    assert paused(assay, judge)["status_reason"] == "model_not_supported"
    assert assay.summary(judge)["coverage"]["queued"] == 21


@pytest.mark.parametrize("how", ["withdraw", "disable"])
def test_withdrawing_approval_or_disabling_stops_queued_calls_at_once(assay, provider, how):
    provider.answer = lambda call: HANG
    judge = create_judge(assay, add_key(assay, provider, concurrency=2))
    assay.send(*traffic(20))
    eventually(lambda: provider.running == 2)

    provider.answer = None
    if how == "withdraw":
        approve(assay, False)
        assert paused(assay, judge)["status_reason"] == "ai_data_processing_not_approved"
    else:
        assay.edit(judge, enabled=False)
        assert assay.settled(judge)["coverage"]["not_attempted"] == 20
    assert (len(provider.calls), provider.running) == (2, 0)


def test_a_cap_that_a_long_outage_used_up_does_not_cost_the_backlog(assay, provider, monkeypatch):
    monkeypatch.setattr(caller, "_LONG_OUTAGE_SECONDS", 0)
    provider.answer = lambda call: Failure(503)
    assay.patch("", {"daily_call_cap": 6})
    judge = create_judge(assay, add_key(assay, provider, concurrency=1))
    assay.send(*traffic(10))
    eventually(lambda: paused(assay, judge)["status_reason"] == "daily_call_cap_reached")

    provider.answer = None
    assay.patch("", {"daily_call_cap": 100})
    assert assay.settled(judge)["counts"]["pass"] == 10


def test_a_call_that_hangs_does_not_hold_up_recovery_from_a_burst_of_errors(assay, provider):
    answers = iter([HANG, *[Failure(503)] * 8])
    provider.answer = lambda call: next(answers, None)
    judge = create_judge(assay, add_key(assay, provider, concurrency=4, timeout_seconds=600))
    assay.send(*traffic(20))

    eventually(lambda: assay.summary(judge)["counts"]["pass"] >= 19)
    assay.edit(judge, enabled=False)
