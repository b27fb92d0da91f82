import threading
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from assay.insights.diagnosis.models import Example
from assay.llm.gateway import ModelChoice
from assay.reports.content import Content
from assay.reports.markup import with_sections
from assay.reports.narrative import NarrativePrompt, Story, narrative_of
from assay.store.tables.queues import jobs
from assay.times import now
from tests.support.client import eventually, generation
from tests.support.providers import MODEL, Failure, Provider, add_key, approve, approved, create_judge
from tests.support.reporting import REPORTS, add_report, generate, read_run, replies, runs


@pytest.fixture
def provider(assay):
    with Provider(lambda call: {"narrative": "It went well [1]."}) as running, approved(assay):
        yield running


@pytest.fixture
def narrated(assay, check, provider):
    add_key(assay, provider)
    model = {"provider": "openai_compatible", "model": MODEL}
    return add_report(assay, check, model_configuration=model, report_prompt_guidance="Dwell on refunds.")


def test_the_model_tells_the_story_and_cites_only_what_it_was_shown(assay, narrated, provider):
    made_up = "0b9d3c1e-1111-4222-8333-444455556666"
    story = f"## Refunds\n\n**Wrong** refunds [1, 77] [99], see {made_up}."
    story += "\n\n- ![i](x.png)[Act](x.html) <b>now</b>"
    provider.answer = lambda call: {"narrative": story}
    bad = generation("Promised a refund")
    assay.send(bad, *replies(ok=3))
    content = generate(assay, narrated)["content"]
    [call] = provider.calls
    assert "Dwell on refunds." in call.system
    assert all(
        text in call.user for text in ("Pass rate: 75.0%", "[1] failed: Promised a refund", "[2] passed")
    )
    assert content["narrative"]["paragraphs"] == ["Refunds", "Wrong refunds [1], see ….", "- Act now"]
    assert [each["generation_id"] for each in content["citations"]] == [bad["uuid"]]
    assert content["notes"] == []


PIECES = [*"[]()!<>\\`*#&: \n", "1", "2", "[1]", "[9]", "![1]", "a", "- ", "<img>", "(x)", "&#91;", "    "]


@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=25).map("".join))
def test_whatever_a_model_writes_only_links_to_what_it_was_shown(text):
    shown = Example(target_id="g", trace_id="t", timestamp=now(), reasoning="Why", url="/shown")
    narrative = narrative_of(Story(narrative=text), NarrativePrompt(ModelChoice("p", "m"), "", "", [shown]))
    about = {"evaluation_name": "E", "evaluation_target": "generation", "url": "/", "timezone": "UTC"}
    [section] = with_sections(Content(title="T", narrative=narrative, **about)).sections
    inline = [child for token in MarkdownIt().parse(section.content) for child in token.children or ()]
    assert {child.type for child in inline} <= {"text", "link_open", "link_close"}
    assert {child.attrs["href"] for child in inline if child.type == "link_open"} <= {"/shown"}


def test_the_judges_model_or_else_the_projects_writes_it(assay, check, provider):
    provider.answer = lambda call: None
    judge = create_judge(assay, add_key(assay, provider, default_model="usual"), model="judge-1")
    assay.send(*replies(ok=1))
    assay.settled(judge)
    written = [generate(assay, add_report(assay, each))["content"]["narrative"] for each in (judge, check)]
    assert [narrative["model"] for narrative in written] == ["judge-1", "usual"]


@pytest.mark.parametrize(
    ("hinder", "said", "calls"),
    [
        (lambda assay, provider: approve(assay, False), "not approved", 0),
        (lambda assay, provider: assay.patch("", {"daily_call_cap": 0}), "cap", 0),
        (lambda assay, provider: setattr(provider, "answer", lambda call: Failure(500)), "500", None),
        (
            lambda assay, provider: setattr(provider, "answer", lambda call: "Too long, no JSON"),
            "no usable",
            2,
        ),
    ],
)
def test_without_a_narrative_the_report_is_complete_and_says_why(
    assay, narrated, provider, hinder, said, calls
):
    hinder(assay, provider)
    assay.send(*replies(ok=1, bad=1))
    content = generate(assay, narrated)["content"]
    assert (content["narrative"], content["metrics"]["pass_rate"]) == (None, 50)
    assert content["failure_groups"]
    assert said in content["notes"][0]
    assert calls in (None, len(provider.calls))


def test_a_narrative_that_is_switched_off_is_neither_asked_for_nor_missed(assay, narrated, provider):
    assay.patch(f"{REPORTS}{narrated['id']}/", {"max_sample_size": 0})
    assay.send(*replies(ok=1, bad=1))
    content = generate(assay, narrated)["content"]
    assert (content["narrative"], content["notes"], provider.calls) == (None, [], [])


def erase(assay, event):
    return assay.post("erasures/", {"trace_id": event["properties"]["$ai_trace_id"]})


def test_erasure_takes_quotations_and_narratives_along(assay, services, narrated, provider, hook):
    provider.answer = lambda call: {"narrative": "It told of Zelda [1]."}
    hook.answers["/"] = [(503, "", {"Retry-After": 3600})]
    assay.patch(f"{REPORTS}{narrated['id']}/", {"delivery_targets": [{"type": "webhook", "url": hook.url}]})
    private = generation("Zelda lives in Oslo")
    assay.send(private, *replies(ok=1, bad=2))
    run = generate(assay, narrated)
    assert "Zelda" in str(run)
    assert erase(assay, private)["reports"] == 1

    def is_retried(run):
        waiting = jobs.update().where(jobs.c.subject == run["id"], jobs.c.lease.is_(None))
        services.store.database.change(waiting.values(run_at=0))
        return run["delivery_status"] == "delivered"

    after = read_run(assay, run, is_retried)
    for kept in (str(after), hook.requests[-1].body.decode()):
        assert "Zelda" not in kept
        assert private["uuid"] not in kept
        assert "Too long" in kept
    assert after["metadata"] == run["metadata"]


@pytest.mark.parametrize(("erased", "is_kept"), [("anna", False), ("user-7-1", True)])
def test_erasure_takes_along_a_diagnosis_that_names_the_person(assay, check, erased, is_kept):
    def turn(hour, user, reply, email):
        return generation(reply, ago=timedelta(hours=hour), email=email) | {"distinct_id": user}

    others = [turn(hour, f"user-{hour}-{n}", "ok", f"{n}@x.org") for hour in range(100) for n in range(3)]
    hers = [turn(hour, "anna", "Rude" if hour < 40 else "ok", "anna@x.org") for hour in range(100)]
    for event in others + hers:
        event["properties"]["$ai_session_id"] = event["uuid"]
    assay.send(*others, *hers)
    assay.settled(check)
    run = generate(assay, add_report(assay, check))
    assert "anna@x.org" in run["content"]["diagnosis"]["headline"]
    assay.post("erasures/", {"distinct_id": erased})
    after = read_run(assay, run)
    assert ("anna@x.org" in str(after)) == is_kept
    assert after["metadata"] == run["metadata"]


def test_a_report_that_is_being_written_during_an_erasure_starts_again(
    assay, narrated, provider, monkeypatch
):
    monkeypatch.setattr("assay.reports.engine._WAIT_FOR_A_RUN_SECONDS", 0)
    erased = threading.Event()
    provider.answer = lambda call: erased.wait(60) and {"narrative": call.user}
    private = generation("Zelda lives in Oslo")
    assay.send(private, *replies(ok=1))
    run = assay.post(f"{REPORTS}{narrated['id']}/generate/")
    eventually(lambda: provider.calls)
    assert (run["content"], runs(assay, narrated)) == (None, [])
    erase(assay, private)
    erased.set()
    assert "Zelda" not in str(read_run(assay, run))
