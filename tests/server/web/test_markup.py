"""Markup in every field that a user or a stranger fills stays text, on every page that links lead to."""

import re
from datetime import timedelta

from assay.server.web.routing import pages
from tests.server.web.reader import EVALUATIONS, Reader
from tests.support.client import Client, generation
from tests.support.reporting import ALERTS, add_report, generate

MARKUP = "'\"></title></textarea><planted planted=1>`<planted>`{{7*7}}"
KNOWN_PROPERTIES = (
    *("$ai_trace_id", "$ai_session_id", "$ai_model", "$ai_provider", "$ai_span_name", "$ai_error"),
    *("$ai_latency", "$ai_input_tokens", "$ai_total_cost_usd", "$ai_input_state", MARKUP),
)


def plant(assay):
    assay.patch("", {"name": MARKUP, "redaction_patterns": ["<planted>"]})
    condition = {"id": MARKUP, "properties": [{"key": MARKUP, "operator": "is_not", "value": [MARKUP * 2]}]}
    named = {"name": MARKUP, "description": MARKUP, "conditions": [condition]}
    options = {"options": [{"key": "a", "label": MARKUP}]}
    assay.hog("return 'a'", output_type="categorical", output_config=options, **named)
    evaluation = assay.hog(f"// {MARKUP}\nprint(reply_text); return false", **named)
    call = {"type": "function", "id": MARKUP, "function": {"name": MARKUP, "arguments": MARKUP}}
    messages = [
        {
            "role": MARKUP,
            "content": [{"type": "thinking", "thinking": MARKUP}, {"type": "image", "url": MARKUP}],
        },
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": MARKUP, "content": MARKUP},
        {"role": "user", "content": MARKUP},
    ]
    properties = dict.fromkeys(KNOWN_PROPERTIES, MARKUP) | {"$ai_input": messages}
    events = [
        generation(MARKUP, ago=timedelta(minutes=age), properties=properties)
        | {"event": name, "distinct_id": MARKUP}
        for age, name in enumerate(
            ["$ai_generation", "$ai_generation", "$ai_span", "$ai_trace", "$ai_evaluation"]
        )
    ]
    assay.send(*events)
    label = {"target_id": events[0]["uuid"], "label": "pass", "note": MARKUP}
    assay.post(f"evaluations/{evaluation['id']}/labels/", {"labels": [label]})
    assay.edit(
        evaluation, description=f"{MARKUP}.", evaluation_config={"source": f"return false // {MARKUP}"}
    )
    generate(assay, add_report(assay, evaluation, name=MARKUP, report_prompt_guidance=MARKUP))
    assay.post(ALERTS, {"evaluation": evaluation["id"], "name": MARKUP})


def test_markup_stays_text_on_every_page(assay):
    key = assay.post("api_keys/", {"name": MARKUP, "scopes": ["*"]})
    assay = Client(assay.url, key["value"], assay.project_id)
    plant(assay)
    reader = Reader(assay)
    waiting = [f"{EVALUATIONS}?search={MARKUP}", "/sql?query=SELECT distinct_id, properties FROM events"]
    seen, reached = set(), set()
    while waiting:
        page = reader.open(waiting.pop()).page
        assert not [each for each in page.all() if each.tag == "planted" or "planted" in each.attributes]
        assert "<planted planted=1>" in page.text
        reached.add(reader.response.url.path)
        for link in page.all("a"):
            url = reader.response.url.join(link.attributes["href"])
            # Periods and other filters multiply the links, and change nothing in how text is written.
            which = url.path, *(url.params.get(name) for name in ("event", "copy", "type", "key"))
            if url.path.startswith(f"{reader.prefix}/") and which not in seen:
                seen.add(which)
                waiting.append(url.raw_path.decode())
    unreached = {
        each.paths[0]
        for each in pages
        if not any(
            re.fullmatch(reader.prefix + re.sub(r"\{.*?\}", ".+", each.paths[0]), path) for path in reached
        )
    }
    assert unreached == {"/", "/sign-in", "/session"}
