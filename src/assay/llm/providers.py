"""The providers. One that speaks a known protocol is a row here."""

from dataclasses import dataclass
from typing import Literal

Protocol = Literal["openai", "azure", "anthropic", "gemini", "compatible"]


@dataclass(frozen=True)
class Provider:
    protocol: Protocol
    url: str | None
    """None where every customer has an address of their own."""
    key_variables: tuple[str, ...] = ()
    url_variable: str = ""
    seller: str = ""
    """Its name in the table of prices."""


PROVIDERS = {
    "openai": Provider(
        "openai", "https://api.openai.com/v1", ("OPENAI_API_KEY",), "OPENAI_BASE_URL", "openai"
    ),
    "anthropic": Provider(
        "anthropic", "https://api.anthropic.com", ("ANTHROPIC_API_KEY",), "ANTHROPIC_BASE_URL", "anthropic"
    ),
    "gemini": Provider(
        "gemini",
        "https://generativelanguage.googleapis.com",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        "GOOGLE_GEMINI_BASE_URL",
        "google",
    ),
    "azure_openai": Provider("azure", None, ("AZURE_OPENAI_API_KEY",), "AZURE_OPENAI_ENDPOINT", "azure"),
    "openrouter": Provider(
        "compatible",
        "https://openrouter.ai/api/v1",
        ("OPENROUTER_API_KEY",),
        "OPENROUTER_BASE_URL",
        "openrouter",
    ),
    "fireworks": Provider(
        "compatible",
        "https://api.fireworks.ai/inference/v1",
        ("FIREWORKS_API_KEY",),
        "FIREWORKS_BASE_URL",
        "fireworks",
    ),
    "together_ai": Provider(
        "compatible", "https://api.together.xyz/v1", ("TOGETHER_API_KEY",), "TOGETHER_BASE_URL", "together"
    ),
    "openai_compatible": Provider("compatible", None),
}

ANTHROPIC_VERSION = "2023-06-01"
AZURE_API_VERSION = "2024-10-21"


def known_provider(name: str) -> str:
    if name not in PROVIDERS:
        raise ValueError(
            f"{name[:40]!r} is not a provider. Choose one of {', '.join(PROVIDERS)}; the last takes any"
            " OpenAI-compatible address, such as Ollama's or vLLM's"
        )
    return name
