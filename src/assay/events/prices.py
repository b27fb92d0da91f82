"""A model's list prices, from the table that `genai-prices` bundles."""

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

from assay.times import MINUTE, from_micros

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

# Prices change at midnight, and off-peak prices on the half hour.
_PERIOD = 30 * MINUTE
_LONGEST_NAME = 200


@dataclass(frozen=True, slots=True)
class Prices:
    """US dollars for one token, request or search. A cache price is None where none is known."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None
    request: float = 0.0
    web_search: float = 0.0


def list_prices(model: str, provider: str, timestamp: int, prompt_tokens: float) -> Prices | None:
    """The prices in force at `timestamp` for a prompt of that size, or None for an unknown model."""
    if len(model) <= _LONGEST_NAME and len(provider) <= _LONGEST_NAME:
        for start, prices in _tiers(model, provider, timestamp // _PERIOD):
            if prompt_tokens > start:
                return prices
    return None


def load() -> None:
    """The first price to be looked up would otherwise take about half a second."""
    _find("", "")


@lru_cache(maxsize=4096)
def _tiers(model: str, provider: str, period: int) -> list[tuple[int, Prices]]:
    """Prices by the prompt size above which they apply, largest first."""
    found = _find(model, provider)
    if found is None:
        return []
    listed = found.get_prices(from_micros(period * _PERIOD))
    starts = {tier.start for price in vars(listed).values() for tier in getattr(price, "tiers", ())}
    return [(start, _prices_above(start, listed)) for start in sorted({-1, *starts}, reverse=True)]


def _prices_above(start: int, listed: "ModelPrice") -> Prices:
    from genai_prices.types import calc_unit_price

    def each(key: str, per: int = 1_000_000) -> float | None:
        price = getattr(listed, key)
        return None if price is None else float(calc_unit_price(price, 1, start + 1, per))

    return Prices(
        input=each("input_mtok") or 0.0,
        output=each("output_mtok") or 0.0,
        cache_read=each("cache_read_mtok"),
        cache_write=each("cache_write_mtok"),
        request=each("requests_kcount", 1000) or 0.0,
        web_search=each("web_searches_kcount", 1000) or 0.0,
    )


@lru_cache(maxsize=4096)
def _find(model: str, provider: str) -> "ModelInfo | None":
    """Ask the named provider first. OpenAI's client also calls other makers' models, and gateways."""
    from genai_prices.data_snapshot import find_provider_by_id, get_snapshot

    providers = get_snapshot().providers
    name = model.lower().strip()
    prefix, _, bare = name.rpartition("/")
    maker = next((each.id for each in providers if each.model_match and each.model_match.is_match(bare)), "")
    guesses = [(provider, name), (provider, bare), (prefix, bare), (maker, bare), ("openai", bare)]
    for seller_id, reference in [*guesses, ("openrouter", name)]:
        seller = find_provider_by_id(providers, seller_id) if seller_id else None
        if seller and (found := seller.find_model(reference, all_providers=providers)):
            return found
    return None
