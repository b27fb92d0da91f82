"""Which models a key can use. Asking costs nothing and sends no text, so it also serves to test a key."""

from typing import Any, NamedTuple

from assay.llm.keys import KeyHealth, KeySettings
from assay.llm.providers import ANTHROPIC_VERSION, AZURE_API_VERSION, PROVIDERS
from assay.llm.requests import provider_message

_TIMEOUT_SECONDS = 5
_NOT_JUDGES = ("embed", "whisper", "tts", "dall-e", "moderation", "image", "audio", "realtime", "transcribe")


class ModelList(NamedTuple):
    health: KeyHealth
    models: list[str]


def ask_for_models(key: KeySettings, secret: str) -> ModelList:
    import httpx2

    url, headers = _listing(key, secret)
    try:
        response = httpx2.get(url, headers=headers, timeout=_TIMEOUT_SECONDS)
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as failure:
        said = provider_message(str(failure) or type(failure).__name__, secret)
        return ModelList(KeyHealth("error", f"{key.base_url} cannot be reached: {said}"), [])
    try:
        body = response.json()
    except ValueError:
        body = "The reply is not JSON."
    if response.is_success and (models := _names(body)) is not None:
        return ModelList(KeyHealth("ok"), models)
    status = response.status_code
    said = provider_message(body, secret)
    # Gemini refuses a key with 400. A restricted OpenAI key may chat and not list.
    if (status == 401 and "scope" not in said) or (status == 400 and "API key" in said):
        return ModelList(KeyHealth("invalid", f"The provider refused the key ({status}): {said}"), [])
    advice = " An OpenAI-compatible address usually ends in /v1." if status in (200, 404) else ""
    return ModelList(KeyHealth("unknown", f"{url} gave no list of models ({status}): {said}{advice}"), [])


def priced_models(provider: str) -> list[str]:
    """For a provider that cannot be asked: its models in the bundled table of prices."""
    from genai_prices.data_snapshot import get_snapshot

    sellers = [each for each in get_snapshot().providers if each.id == PROVIDERS[provider].seller]
    return _judges([model.id for seller in sellers for model in seller.models if not model.deprecated])


def _listing(key: KeySettings, secret: str) -> tuple[str, dict[str, str]]:
    base = key.base_url or ""
    match PROVIDERS[key.provider].protocol:
        case "anthropic":
            headers = {"x-api-key": secret or "none", "anthropic-version": ANTHROPIC_VERSION}
            return f"{base.removesuffix('/v1')}/v1/models?limit=1000", headers
        case "gemini":
            url = f"{base.removesuffix('/v1beta')}/v1beta/models?pageSize=1000"
            return url, {"x-goog-api-key": secret or "none"}
        case "azure":
            url = f"{base}/openai/models?api-version={key.api_version or AZURE_API_VERSION}"
            return url, {"api-key": secret or "none"}
    return f"{base}/models", {"Authorization": f"Bearer {secret or 'none'}"}


def _names(body: Any) -> list[str] | None:
    listed = body.get("data", body.get("models")) if isinstance(body, dict) else body
    if not isinstance(listed, list):
        return None
    names = (each.get("id") or each.get("name") for each in listed if isinstance(each, dict))
    return _judges([name.removeprefix("models/") for name in names if isinstance(name, str)])


def _judges(names: list[str]) -> list[str]:
    return sorted({name for name in names if not any(word in name.lower() for word in _NOT_JUDGES)})
