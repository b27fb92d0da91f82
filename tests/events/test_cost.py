from datetime import UTC, datetime

import pytest
from genai_prices import Usage, calc_price

from assay.events.cost import add_cost
from assay.events.event import GENERATION, Event
from assay.times import to_micros

WHEN = datetime(2026, 10, 1, 9, tzinfo=UTC)
OWN_PRICES = {"input_token_price": 2, "output_token_price": 3, "input_tokens": 100, "output_tokens": 10}


def costs(origin="sdk", when=WHEN, **sent):
    properties = {f"$ai_{key}": value for key, value in sent.items()}
    add_cost(Event("", GENERATION, "", to_micros(when), properties, 0, origin))
    return {key[4:-9]: value for key, value in properties.items() if key.endswith("_cost_usd")}


@pytest.mark.parametrize("prompt", [1000, 200_000, 300_000])
@pytest.mark.parametrize("when", [WHEN, datetime(2025, 8, 1, 20, tzinfo=UTC)])
@pytest.mark.parametrize(
    ("provider", "model"),
    [
        ("openai", "gpt-4o-mini-2024-07-18"),
        ("anthropic", "claude-sonnet-4-5"),
        ("gemini", "gemini-2.5-pro"),
        ("deepseek", "deepseek-chat"),
    ],
)
def test_the_total_equals_the_price_library_s_own(provider, model, when, prompt):
    usage = Usage(input_tokens=prompt, cache_read_tokens=400, output_tokens=50)
    expected = calc_price(usage, model, provider_id=provider, genai_request_timestamp=when).total_price
    tokens = {"input_tokens": prompt, "cache_read_input_tokens": 400, "output_tokens": 50}
    found = costs(when=when, provider=provider, model=model, cache_reporting_exclusive=False, **tokens)
    assert found["total"] == pytest.approx(float(expected))


@pytest.mark.parametrize(
    ("provider", "model"),
    [(None, "GPT-4o"), ("custom", "gpt-4o"), ("litellm", "openai/gpt-4o"), ("openai", "openai/gpt-4o")],
)
def test_a_model_is_found_whoever_serves_it(provider, model):
    assert costs(provider=provider, model=model, input_tokens="1000")["total"] == 0.0025


@pytest.mark.parametrize(
    "sent",
    [
        {"model": "local-model", "input_tokens": 5},
        {"model": "gpt-4o"},
        {"model": {"name": 1}, "input_tokens": 5},
        {"input_token_price": 1e308, "input_tokens": 1e308},
    ],
)
def test_an_unknown_cost_is_absent_not_zero(sent):
    assert costs(**sent) == {}


def test_costs_that_the_client_sent_are_kept():
    assert costs(**OWN_PRICES, total_cost_usd=0) == {"total": 0}
    assert costs(**OWN_PRICES, input_cost_usd=1) == {"input": 1, "output": 30, "total": 31}
    assert costs(input_cost_usd=1, output_cost_usd=2)["total"] == 3


def test_prices_on_the_event_outrank_the_table():
    found = costs(**OWN_PRICES, model="gpt-4o", request_price=5, web_search_price=7, web_search_count=2)
    assert found == {"input": 200, "output": 30, "request": 5, "web_search": 14, "total": 249}


def test_cached_tokens_are_part_of_the_input_except_for_claude():
    cached = {**OWN_PRICES, "cache_read_input_tokens": 40}
    assert costs(**cached)["input"] == 60 * 2 + 40 * 1
    assert costs(**cached, model="claude-x", cache_creation_input_tokens=4)["input"] == 200 + 8 + 10
    assert costs(**cached, model="claude-x", cache_reporting_exclusive=False)["input"] == 120 + 8


def test_reasoning_is_added_only_where_it_is_counted_apart():
    thinking = {**OWN_PRICES, "reasoning_tokens": 5}
    assert costs(**thinking, model="gemini-2.5-pro")["output"] == 45
    assert costs(**thinking, model="gemini-2.5-pro", origin="otlp")["output"] == 30
    assert costs(**thinking, model="o3")["output"] == 30
