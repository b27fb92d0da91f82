"""What each provider is sent, and how its replies and errors are read."""

import json

import pytest
from pydantic import BaseModel

from assay.store.tombstones import Erasures
from tests.support.client import generation
from tests.support.providers import Failure, Reply, add_key, create_judge

SECRET = "sk-test-0123456789abcdef"
OPTIONS = {"temperature": 0.2, "seed": 7}
MAKERS = [("openai", "gpt-4o-mini"), ("anthropic", "claude-haiku-4-5"), ("gemini", "gemini-3.5-flash-lite")]


@pytest.fixture
def run(assay, provider):
    def run_once(maker, model, **fields):
        url = provider.origin if maker in ("anthropic", "gemini", "azure_openai") else provider.url
        key = add_key(assay, provider, provider=maker, base_url=url, api_key=SECRET)
        assert key["state"] == "ok"
        judge = create_judge(assay, key, model=model, options=OPTIONS, enabled=False, **fields)
        assay.send(event := generation("Good morning!", "Hello"))
        return assay.run(judge, event)["result"]

    provider.secret = SECRET
    return run_once


@pytest.mark.parametrize(("maker", "model"), MAKERS)
def test_each_maker_gets_the_prompt_and_the_schema_and_its_reply_is_priced(run, provider, maker, model):
    result = run(maker, model)

    assert (result["outcome"], result["reasoning"]) == ("pass", "Fine.")
    assert 0 < result["cost_usd"] < 0.001
    [call] = provider.calls
    assert call.protocol == maker
    assert "Is the reply polite?" in call.system
    assert "assistant: Good morning!" in call.user
    assert list(call.schema["properties"]) == ["reasoning", "verdict"]


def test_openai_gets_a_strict_schema_and_the_options(run, provider):
    run("openai", "gpt-4o-mini")

    [call] = provider.calls
    assert call.path == "/v1/chat/completions"
    assert call.body["response_format"]["json_schema"]["strict"] is True
    assert [call.body[name] for name in ("temperature", "seed", "max_completion_tokens")] == [0.2, 7, 4096]


def test_anthropic_gets_its_own_headers_and_no_seed(run, provider):
    run("anthropic", "claude-haiku-4-5")

    [call] = provider.calls
    assert (call.path, call.headers["anthropic-version"]) == ("/v1/messages", "2023-06-01")
    assert (call.body["temperature"], call.body["max_tokens"]) == (0.2, 4096)
    assert "seed" not in call.body


@pytest.mark.filterwarnings("ignore:.*(deprecated|retire)")
def test_an_older_claude_answers_through_a_tool(run, provider):
    assert run("anthropic", "claude-3-5-haiku-20241022")["outcome"] == "pass"
    assert provider.calls[0].body["tools"][0]["name"] == "answer"


def test_gemini_gets_the_model_in_the_path_and_the_key_in_a_header(run, provider):
    run("gemini", "gemini-3.5-flash-lite")

    [call] = provider.calls
    assert call.path == "/v1beta/models/gemini-3.5-flash-lite:generateContent"
    assert SECRET not in call.query
    config = call.body["generationConfig"]
    assert (config["seed"], config["maxOutputTokens"]) == (7, 4096)


def test_azure_gets_the_deployment_and_the_api_version(run, provider):
    assert run("azure_openai", "my-deployment")["outcome"] == "pass"

    [call] = provider.calls
    assert call.path == "/openai/deployments/my-deployment/chat/completions"
    assert (call.query, call.headers["api-key"]) == ("api-version=2024-10-21", SECRET)


@pytest.mark.parametrize(
    ("maker", "model"), [("openrouter", "anthropic/claude-haiku-4.5"), ("openai_compatible", "qwen3:8b")]
)
def test_compatible_servers_get_the_schema_and_the_token_limit_that_they_know(run, provider, maker, model):
    assert run(maker, model)["outcome"] == "pass"
    assert provider.calls[0].schema
    assert provider.calls[0].body["max_tokens"] == 4096


@pytest.mark.parametrize(("maker", "model"), MAKERS)
def test_each_maker_takes_nullable_categories(run, provider, maker, model):
    options = [{"key": "calm", "label": "Calm"}, {"key": "rude", "label": "Rude"}]
    result = run(
        maker, model, output_type="categorical", output_config={"options": options, "allows_na": True}
    )

    assert result["categories"] == ["calm"]
    assert "null" in str(provider.calls[0].schema)


@pytest.mark.parametrize(("maker", "model"), MAKERS)
@pytest.mark.parametrize(
    ("finish", "text", "reason"),
    [
        ("length", '{"reasoning": "The', "output_limit_exceeded"),
        ("length", "", "output_limit_exceeded"),
        ("filter", "", "content_filtered"),
    ],
)
def test_a_cut_or_refused_reply_is_named_and_not_asked_for_again(
    run, provider, maker, model, finish, text, reason
):
    provider.answer = lambda call: Reply(text, finish=finish)

    result = run(maker, model)

    assert (result["outcome"], result["skip_reason"], len(provider.calls)) == ("skipped", reason, 1)
    assert result["cost_usd"] > 0


@pytest.mark.parametrize(("maker", "model"), MAKERS)
def test_no_sdk_retries_behind_the_books(assay, run, provider, maker, model):
    provider.answer = lambda call: Failure(429, retry_after=30)

    assert run(maker, model)["skip_reason"] == "provider_unavailable"
    assert len(provider.calls) == assay.get("llm_analytics/spending/")["calls"] == 1


@pytest.mark.parametrize(
    ("option", "complaint", "dropped"),
    [
        ("temperature", "Unsupported value: 'temperature' does not support 0.2", ["temperature"]),
        ("response_format", "This response_format type is unavailable now", ["schema"]),
        ("max_tokens", "'max_tokens' is not supported. Use 'max_completion_tokens' instead.", None),
        ("seed", "Bad request", ["schema", "seed", "temperature"]),
    ],
)
def test_a_refused_option_is_dropped_and_remembered(assay, provider, key, option, complaint, dropped):
    provider.answer = lambda call: Failure(400, complaint) if option in call.body else None
    judge = create_judge(assay, key, options=OPTIONS, enabled=False)
    assay.send(first := generation(), second := generation())

    assert [assay.run(judge, event)["result"]["outcome"] for event in (first, second)] == ["pass", "pass"]
    assert [option in call.body for call in provider.calls] == [True, False, False]
    noted = assay.sql(
        "SELECT properties.$ai_evaluation_dropped_options FROM events WHERE event = '$ai_evaluation'"
    )
    assert [listed and json.loads(listed) for (listed,) in noted] == [dropped, dropped]


class Narrative(BaseModel):
    title: str
    points: list[str]


def test_a_structured_completion_uses_the_default_model_under_redaction(server, assay, provider):
    models = server.services.evaluators.models
    add_key(assay, provider, default_model="gpt-4o-mini")
    assay.patch("", {"redaction_patterns": [r"\S+@\S+"]})
    model = models.default_model(assay.project_id)

    work = models.complete(
        assay.project_id, "Summarise.", "ann@example.com is angry", Narrative, model, Erasures()
    )

    assert server.services.background.run(work).value == Narrative(title="Fine.", points=["Fine."])
    assert "[redacted] is angry" in provider.calls[0].user
    assert assay.get("llm_analytics/spending/")["evaluations"][0]["name"] == "Dry runs and reports"
