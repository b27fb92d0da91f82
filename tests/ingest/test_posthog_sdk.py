"""PostHog's guide to evaluations, followed with PostHog's own SDK."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from posthog import Posthog
from posthog.ai.openai import OpenAI

APOLOGISES = "return event.properties.$ai_output_choices[1].content contains 'sorry';"
VALID_JSON = (
    "let raw := event.properties.$ai_output_choices[1].content;"
    " try { jsonParseStr(raw); return true; } catch { return false; }"
)


class EchoingModel(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = {"role": "assistant", "content": request["messages"][-1]["content"]}
        reply = {
            "id": "chatcmpl-1",
            "object": "chat.completion",
            "created": 1,
            "model": request["model"],
            "choices": [{"index": 0, "finish_reason": "stop", "message": message}],
            "usage": {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100},
        }
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())


@pytest.fixture
def model_url():
    with ThreadingHTTPServer(("127.0.0.1", 0), EchoingModel) as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{model.server_port}/v1"
        model.shutdown()


def test_the_two_hog_examples_grade_what_the_openai_wrapper_sends(assay, model_url):
    apologises, valid_json = assay.hog(APOLOGISES), assay.hog(VALID_JSON)
    posthog = Posthog(assay.token, host=assay.url)
    openai = OpenAI(api_key="unused", base_url=model_url, posthog_client=posthog)
    replies = {
        "apology": "I am sorry, no.",
        "json": '{"answer": "はい"}',
        "both": '["sorry"]',
        "cut": '{"a": ',
    }
    for trace_id, reply in replies.items():
        messages = [{"role": "user", "content": reply}]
        openai.chat.completions.create(model="gpt-4o-mini", messages=messages, posthog_trace_id=trace_id)
    posthog.shutdown()
    assay.wait_until_stored()

    def verdicts(evaluation):
        return {each["trace_id"]: each["result"] for each in assay.results(evaluation)}

    assert verdicts(apologises) == {"apology": True, "json": False, "both": True, "cut": False}
    assert verdicts(valid_json) == {"apology": False, "json": True, "both": True, "cut": False}
    [[cost]] = assay.sql(
        "SELECT max(properties.$ai_total_cost_usd) FROM events WHERE event = '$ai_generation'"
    )
    assert cost == pytest.approx(1000 * 0.15e-6 + 100 * 0.60e-6)
