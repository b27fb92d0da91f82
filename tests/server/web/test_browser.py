"""The pages in Chromium, with their scripts."""

import uuid

import pytest
from playwright.sync_api import expect

from assay.server.web import sign_in_link
from tests.server.web.reader import home_of
from tests.support.browser import chromium, watch
from tests.support.client import generation
from tests.support.reporting import PASSES_WHEN_OK, replies

MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser, server, assay):
    """Signed in by a link. Any console error fails the test."""
    key = assay.post("api_keys/", {"name": "browser", "scopes": ["*"]})
    with browser.new_context(base_url=assay.url) as context:
        page = context.new_page()
        problems = watch(page, assay.url)
        page.goto(sign_in_link(server.services, key["id"]))
        yield page
        assert problems == []


def press(page, name):
    page.get_by_role("button", name=name).click()


def follow(page, name):
    page.get_by_role("link", name=name).first.click()


def test_from_the_first_event_to_a_report_and_sql(page, assay):
    expect(page.get_by_text("Waiting for the first generation")).to_be_visible()
    assay.send(generation(MARKUP, MARKUP))
    follow(page, "Create an evaluation")

    follow(page, "Write Hog code")
    page.get_by_label("Name").fill(f"Short {MARKUP}")
    page.get_by_label("Hog source").fill("print(reply_text)\nreturn lenght(reply_text)")
    page.get_by_label("Output type").select_option("numeric")
    page.get_by_label("Passes when").locator("visible=true").select_option("lte")
    page.get_by_label("Threshold").fill("10")
    press(page, "On recent traffic")
    expect(page.locator(".line.wrong .at-fault")).to_have_text("lenght")
    page.get_by_label("Hog source").fill("print(reply_text)\nreturn length(reply_text)")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#trials")).to_contain_text("1 tried, 1 fail")
    expect(page.locator(".line.wrong")).to_have_count(0)
    press(page, "Add a condition")
    expect(page.get_by_label("Property or expression")).to_be_focused()
    page.keyboard.type("$ai_model")
    page.get_by_label("Value").fill("gpt-4o-mini")
    press(page, "Create")
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Short {MARKUP}")

    assay.send(generation("ok"), generation("ok"), generation("ok"), generation(MARKUP, "長すぎます"))
    page.reload()
    expect(page.locator(".figure").first).to_have_text("75.0%")
    expect(page.locator("#chart .point")).to_have_count(1)
    page.locator("#chart").hover()
    expect(page.locator("#chart .hovertext")).to_contain_text("4 results")
    expect(page.locator("#diagnosis")).to_contain_text("little")

    follow(page, "Results")
    follow(page, "Fail")
    expect(page.locator("tbody tr")).to_have_count(1)
    follow(page, MARKUP)
    expect(page.locator(".message")).to_contain_text(["長すぎます", MARKUP])

    follow(page, "Short")
    follow(page, "Edit")
    page.get_by_label("Threshold").fill("100")
    press(page, "Save")
    expect(page.locator(".figure").first).to_have_text("100%")

    follow(page, "Reports")
    follow(page, "New report")
    press(page, "Create report")
    press(page, "Generate now")
    expect(page.locator("#run")).to_contain_text("Pass rate 100")

    follow(page, "SQL")
    page.get_by_label("Query").fill("SELECT DISTINCT properties.$ai_evaluation_name FROM events ORDER BY 1")
    press(page, "Run")
    expect(page.locator("#rows td").first).to_have_text(f"Short {MARKUP}")
    assert "query=SELECT" in page.url
    with page.expect_download() as download:
        press(page, "Download CSV")
    assert MARKUP in download.value.path().read_text()


def test_the_queue_is_labelled_by_keyboard(page, assay):
    evaluation = assay.hog(PASSES_WHEN_OK)
    assay.send(*replies(ok=3))
    page.goto(f"{home_of(evaluation)}/labels/queue")
    for key, labelled in (("p", 1), ("f", 2), ("z", 1)):
        page.keyboard.press(key)
        expect(page.get_by_text(f"{labelled} labelled")).to_be_visible()
    page.keyboard.type("nfine, up to a point\n")
    page.keyboard.press("Escape")
    page.keyboard.press("f")
    expect(page.get_by_text("2 labelled")).to_be_visible()
    labels = assay.get(f"evaluations/{evaluation['id']}/labels/")["results"]
    assert [(each["label"], each["note"]) for each in labels] == [
        ("fail", "fine, up to a point"),
        ("pass", ""),
    ]


def test_a_long_trace_is_walked_by_keyboard_on_a_phone(page, assay):
    trace_id = str(uuid.uuid4())
    steps = [
        generation(properties={"$ai_trace_id": trace_id, "$ai_span_name": f"step {number}" + "長" * 80})
        | {"event": "$ai_span"}
        for number in range(1000)
    ]
    assay.send(*steps)
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"/ai-observability/traces/{trace_id}?event={steps[500]['uuid']}")
    expect(page.locator("a.step[aria-current]")).to_be_in_viewport()
    page.keyboard.press("j")
    expect(page.locator("#event h2")).to_contain_text("step 501")
    assert page.url.endswith(steps[501]["uuid"])
    assert page.evaluate("() => document.documentElement.scrollWidth") == 390
