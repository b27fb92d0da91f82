"""One request to one model, through pydantic-ai. Importing this takes seconds, so it is done on a thread."""

import asyncio
import re
import warnings
from typing import Any, NamedTuple

import httpx2
from pydantic_ai import exceptions as errors
from pydantic_ai.direct import model_request
from pydantic_ai.messages import ModelRequest, ModelResponse, SystemPromptPart, UserPromptPart
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from assay.llm.failures import ModelFailure, NotReady, Transient, Unanswerable
from assay.llm.keys import ProviderKey
from assay.llm.providers import ANTHROPIC_VERSION, AZURE_API_VERSION, PROVIDERS
from assay.llm.requests import OVERFLOW, REJECTED, ModelReply, Request, Unsent, provider_message
from assay.llm.throttle import RATE_LIMITED

# An option that a model does not take is left out, which is what is wanted.
warnings.filterwarnings("ignore", category=errors.UnsupportedSettingWarning)
warnings.filterwarnings("ignore", "Sampling parameters")

_SAYS_TOO_LONG = re.compile(
    r"context (size|length|window)|too (long|large)|too many tokens|maximum.{0,30}tokens", re.IGNORECASE
)
_SAYS_FILTERED = re.compile(
    r"content[ _](filter|policy|management)|moderation|flagged|guardrail", re.IGNORECASE
)


class _Cause(NamedTuple):
    kind: type[ModelFailure]
    code: str
    words: str
    """They follow "The provider"."""


_BAD_KEY = _Cause(NotReady, "provider_key_invalid", "refused the key")
_FORBIDDEN = _Cause(NotReady, "provider_key_permission_denied", "does not let the key do this")
_NO_QUOTA = _Cause(NotReady, "provider_key_quota_exceeded", "has no quota or credit left")
_NO_MODEL = _Cause(NotReady, "model_not_found", "does not know the model or the address")
_TOO_LONG = _Cause(Unanswerable, OVERFLOW, "found the prompt too long")
_FILTERED = _Cause(Unanswerable, "content_filtered", "filtered the content")
_CAUSES: dict[type[Exception], _Cause] = {
    errors.ModelQuotaExceededError: _NO_QUOTA,
    errors.ModelAuthenticationError: _BAD_KEY,
    errors.ModelNotFoundError: _NO_MODEL,
    errors.ModelRateLimitError: _Cause(Transient, RATE_LIMITED, "is limiting the rate of calls"),
    errors.ModelContextWindowExceededError: _TOO_LONG,
    errors.ContentFilterError: _FILTERED,
    errors.ModelRequestRejectedError: _Cause(Unanswerable, REJECTED, "rejected the request"),
    errors.ModelConnectionError: _Cause(Transient, "provider_unavailable", "cannot be reached"),
    Exception: _Cause(Transient, "provider_unavailable", "failed"),
}


class ModelClient:
    def __init__(self, key: ProviderKey, secret: str, model: str) -> None:
        self._key = key
        self._secret = secret
        # It follows no redirect, so the secret goes to the key's address alone.
        self._http = http = httpx2.AsyncClient(
            timeout=httpx2.Timeout(key.timeout_seconds + 1, connect=min(10, key.timeout_seconds / 2)),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=key.concurrency),
        )
        self._model = _model(key, secret or "none", model, http, "max_tokens")
        self._renamed_limit = _model(key, secret or "none", model, http, "max_completion_tokens")
        self._is_anthropic = PROVIDERS[key.provider].protocol == "anthropic"

    async def send(self, request: Request) -> ModelReply:
        """Raises ModelFailure, whose text never holds the secret."""
        model = self._renamed_limit if "max_tokens" in request.without else self._model
        settings = ModelSettings(max_tokens=request.max_tokens, max_retries=0)
        if request.temperature is not None and "temperature" not in request.without:
            settings["temperature"] = request.temperature
            if self._is_anthropic:  # whose newer API versions take none
                settings["extra_headers"] = {"anthropic-version": ANTHROPIC_VERSION}
        if request.seed is not None and "seed" not in request.without:
            settings["seed"] = request.seed
        parts = [SystemPromptPart(request.prompt.system), UserPromptPart(request.prompt.user)]
        try:
            async with asyncio.timeout(self._key.timeout_seconds):
                response = await model_request(
                    model,
                    [ModelRequest(parts)],  # type: ignore[arg-type]
                    model_settings=settings,
                    model_request_parameters=self._output(request),
                    instrument=False,
                )
        except TimeoutError:
            detail = f"{self._key.name!r} gave no answer within {self._key.timeout_seconds:g} seconds."
            raise Transient("provider_timeout", detail) from None
        except Exception as error:
            raise self._failure(error) from None
        return _reply(response)

    async def close(self) -> None:
        await self._http.aclose()

    def _output(self, request: Request) -> ModelRequestParameters:
        if "schema" in request.without:
            return ModelRequestParameters()
        if self._model.profile.get("supports_json_schema_output"):
            answer = OutputObjectDefinition(request.schema, name="answer", strict=True)
            return ModelRequestParameters(output_mode="native", output_object=answer)
        if self._is_anthropic:
            tool = ToolDefinition(name="answer", parameters_json_schema=request.schema, kind="output")
            return ModelRequestParameters(output_mode="tool", output_tools=[tool], allow_text_output=False)
        return ModelRequestParameters()

    def _failure(self, error: Exception) -> ModelFailure:
        status = getattr(error, "status_code", None)
        said = provider_message(getattr(error, "body", None) or str(error), self._secret)
        kind, code, words = _cause(error, status, said)
        detail = f"The provider of {self._key.name!r} {words}{f' ({status})' if status else ''}: {said}"
        if getattr(error, "phase", None) in ("pool", "connect"):
            return Unsent(code, detail)
        failure = kind(code, detail, _retry_after(error))
        failure.provider_said = said
        failure.was_free = isinstance(error, errors.UserError) or status not in (None, 408, 504)
        return failure


def _cause(error: Exception, status: int | None, said: str) -> _Cause:
    """The library's class of the error, corrected by the status and by what the provider said."""
    cause = next(cause for kind, cause in _CAUSES.items() if isinstance(error, kind))
    # Compatible servers report a long prompt as any 400, and OpenAI may report it as a 429 that never ends.
    is_too_long = _SAYS_TOO_LONG.search(said) and not re.search("schema|grammar", said, re.IGNORECASE)
    if (cause.code == REJECTED and is_too_long) or said.startswith("Request too large"):
        return _TOO_LONG
    if status in (400, 403) and _SAYS_FILTERED.search(said):
        return _FILTERED
    if status == 403 and cause is _BAD_KEY:
        return _FORBIDDEN
    return _NO_MODEL if status == 404 and cause.kind is not NotReady else cause


def _retry_after(error: Exception) -> float | None:
    """The library reads whole seconds and dates. Some servers send a fraction."""
    header = (getattr(error, "headers", None) or {}).get("retry-after", "")
    return float(header) if re.fullmatch(r"\d{1,6}\.\d+", header) else getattr(error, "retry_after", None)


def _reply(response: ModelResponse) -> ModelReply:
    text = "".join(call.args_as_json_str() for call in response.tool_calls) or response.text or ""
    usage = response.usage
    return ModelReply(
        text, response.finish_reason, usage.input_tokens, usage.output_tokens, usage.cache_read_tokens
    )


def _model(key: ProviderKey, secret: str, name: str, http: httpx2.AsyncClient, limit_name: str) -> Model:
    """Each SDK is imported only if it is needed. The secret is always given, or it would read its own."""
    protocol = PROVIDERS[key.provider].protocol
    access: dict[str, Any] = {"api_key": secret, "base_url": key.base_url, "http_client": http}
    if protocol == "anthropic":
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        access["base_url"] = key.base_url.removesuffix("/v1")
        return AnthropicModel(name, provider=AnthropicProvider(**access))
    if protocol == "gemini":
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        access["base_url"] = key.base_url.removesuffix("/v1beta")
        return GoogleModel(name, provider=GoogleProvider(**access))

    from openai import AsyncAzureOpenAI, AsyncOpenAI
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.profiles.openai import OpenAIModelProfile
    from pydantic_ai.providers.azure import AzureProvider
    from pydantic_ai.providers.openai import OpenAIProvider
    from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

    # Any of these servers is asked for a schema once. If it refuses, that is remembered.
    profile = OpenAIModelProfile(supports_json_schema_output=True)
    if protocol == "azure":
        access["azure_endpoint"] = access.pop("base_url")
        azure = AsyncAzureOpenAI(api_version=key.api_version or AZURE_API_VERSION, max_retries=0, **access)
        return OpenAIChatModel(name, provider=AzureProvider(openai_client=azure), profile=profile)
    client = AsyncOpenAI(max_retries=0, **access)
    if protocol == "openai":
        return OpenAIChatModel(name, provider=OpenAIProvider(openai_client=client), profile=profile)
    # Local servers know only the older name of the token limit, and gateways to OpenAI may refuse it.
    profile["openai_chat_supports_max_completion_tokens"] = limit_name != "max_tokens"
    provider = OpenAICompatibleProvider(key.provider, openai_client=client)
    return OpenAIChatModel(name, provider=provider, profile=profile)
