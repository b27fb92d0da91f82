"""What a model call cost, by PostHog's rules and under its property names."""

import math

from assay.events.event import Event
from assay.events.prices import Prices, list_prices

_TOTAL = "$ai_total_cost_usd"
_INPUT = "$ai_input_cost_usd"
_OUTPUT = "$ai_output_cost_usd"
_REQUEST = "$ai_request_cost_usd"
_WEB_SEARCH = "$ai_web_search_cost_usd"
_SHARES = (_INPUT, _OUTPUT, _REQUEST, _WEB_SEARCH)
_DECIMALS = 1e12


def add_cost(event: Event) -> None:
    """Fill in the costs that the client left out. Without prices or token counts there is no cost, not 0."""
    properties = event.properties
    if _TOTAL in properties and event.number(_TOTAL) is not None:
        return
    costs = _computed(event)
    if not properties.keys().isdisjoint(_SHARES):
        costs |= {key: sent for key in _SHARES if (sent := event.number(key)) is not None}
    if costs and math.isfinite(total := _rounded(sum(costs.values()))):
        properties.update(costs)
        properties[_TOTAL] = total


def _computed(event: Event) -> dict[str, float]:
    properties = event.properties
    if properties.get("$ai_input_tokens") is None and properties.get("$ai_output_tokens") is None:
        return {}
    model, provider = event.text("$ai_model"), event.text("$ai_provider")
    fresh = _count(event, "$ai_input_tokens")
    read = _count(event, "$ai_cache_read_input_tokens")
    written = _count(event, "$ai_cache_creation_input_tokens")
    cached = read + written
    is_claude = cached > 0 and (provider.lower() == "anthropic" or "claude" in model.lower())
    if 0 < cached <= fresh and properties.get("$ai_cache_reporting_exclusive", is_claude) not in (
        True,
        "true",
    ):
        fresh -= cached
    prices = _own_prices(event) or list_prices(model, provider, event.timestamp, fresh + cached)
    if prices is None:
        return {}
    prompt_cost = fresh * prices.input
    if cached:
        read_price, write_price = _cache_prices(prices, is_claude)
        prompt_cost += read * read_price + written * write_price
    costs = {_INPUT: _rounded(prompt_cost), _OUTPUT: _rounded(_billed_output(event, model) * prices.output)}
    if prices.request:
        costs[_REQUEST] = _rounded((_count(event, "$ai_request_count") or 1) * prices.request)
    if searches := _count(event, "$ai_web_search_count"):
        costs[_WEB_SEARCH] = _rounded(searches * prices.web_search)
    return costs


def _own_prices(event: Event) -> Prices | None:
    if "$ai_input_token_price" not in event.properties:
        return None
    if (input_price := event.number("$ai_input_token_price")) is None:
        return None
    return Prices(
        input=input_price,
        output=_count(event, "$ai_output_token_price"),
        cache_read=event.number("$ai_cache_read_token_price"),
        cache_write=event.number("$ai_cache_write_token_price"),
        request=_count(event, "$ai_request_price"),
        web_search=_count(event, "$ai_web_search_price"),
    )


def _cache_prices(prices: Prices, is_claude: bool) -> tuple[float, float]:
    read_share, write_share = (0.1, 1.25) if is_claude else (0.5, 1.0)
    return (
        prices.input * read_share if prices.cache_read is None else prices.cache_read,
        prices.input * write_share if prices.cache_write is None else prices.cache_write,
    )


def _billed_output(event: Event, model: str) -> float:
    """Gemini counts reasoning apart from the output. OpenTelemetry's conventions count it in."""
    tokens = _count(event, "$ai_output_tokens")
    if "gemini" in model and event.origin != "otlp":
        tokens += _count(event, "$ai_reasoning_tokens")
    return tokens


def _count(event: Event, key: str) -> float:
    value = event.properties.get(key)
    if value is None:
        return 0
    number = value if type(value) is int else event.number(key)
    return number if number is not None and number > 0 else 0


def _rounded(dollars: float) -> float:
    """Sheds the noise of binary fractions, at a fraction of the time that `round` takes."""
    return (dollars * _DECIMALS + 0.5) // 1 / _DECIMALS
