"""What the calls for one question used and cost."""

from dataclasses import dataclass, field

from assay.events.prices import Prices


@dataclass(slots=True)
class Usage:
    provider: str
    model: str
    key_id: str
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None
    """None for a model without a known price."""
    truncated_by: str | None = None
    """`assay` where the prompt was cut to fit, `provider` where it counted far fewer tokens than it got."""
    dropped_options: list[str] = field(default_factory=list)


def cost_of(prices: Prices, input_tokens: float, output_tokens: float, cached_tokens: int = 0) -> float:
    saved = 0 if prices.cache_read is None else cached_tokens * (prices.input - prices.cache_read)
    return max(0, input_tokens * prices.input - saved) + output_tokens * prices.output + prices.request
