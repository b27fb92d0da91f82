"""How each family of instrumentations names things. To support another, add rows here."""

from typing import NamedTuple

from assay.events.event import EMBEDDING, GENERATION


class Convention(NamedTuple):
    marker: str
    """The attribute that says what a span did."""
    events: dict[str, str]
    """Event names by the marker's last word, in lower case. Any other word makes a plain span."""


CONVENTIONS = (
    Convention("ai.operationId", {"dogenerate": GENERATION, "dostream": GENERATION, "doembed": EMBEDDING}),
    Convention("openinference.span.kind", {"llm": GENERATION, "embedding": EMBEDDING}),
    Convention(
        "gen_ai.operation.name",
        {"chat": GENERATION, "text_completion": GENERATION, "generate_content": GENERATION}
        | {"embeddings": EMBEDDING},
    ),
    Convention("llm.request.type", {"chat": GENERATION, "completion": GENERATION, "embedding": EMBEDDING}),
    Convention("traceloop.span.kind", {}),
)

AI_PREFIXES = ("gen_ai.", "llm.", "ai.", "traceloop.", "pydantic_ai.", "$ai_")
"""A span with no marker is kept if it has an attribute that starts so."""

# In the tables below the first attribute that is present wins.

DISTINCT_ID = (
    "posthog.distinct_id",
    "ai.telemetry.metadata.posthog_distinct_id",
    "user.id",
    "enduser.id",
    "ai.telemetry.metadata.userId",
    "traceloop.association.properties.user_id",
)

SESSION_ID = (
    "ai.telemetry.metadata.$ai_session_id",
    "session.id",
    "gen_ai.conversation.id",
    "ai.telemetry.metadata.sessionId",
    "traceloop.association.properties.session_id",
)

CALL_PROPERTIES = {
    "$ai_model": (
        "gen_ai.response.model",
        "ai.response.model",
        "llm.model_name",
        "embedding.model_name",
        "gen_ai.request.model",
        "llm.request.model_name",
        "ai.model.id",
    ),
    "$ai_provider": (
        "gen_ai.provider.name",
        "llm.provider",
        "gen_ai.system",
        "llm.system",
        "ai.model.provider",
    ),
    "$ai_input_tokens": (
        "gen_ai.usage.input_tokens",
        "gen_ai.usage.prompt_tokens",
        "llm.token_count.prompt",
        "ai.usage.inputTokens",
        "ai.usage.promptTokens",
        "ai.usage.tokens",
    ),
    "$ai_output_tokens": (
        "gen_ai.usage.output_tokens",
        "gen_ai.usage.completion_tokens",
        "llm.token_count.completion",
        "ai.usage.outputTokens",
        "ai.usage.completionTokens",
    ),
    "$ai_cache_read_input_tokens": (
        "gen_ai.usage.cache_read.input_tokens",
        "gen_ai.usage.cache_read_input_tokens",
        "llm.token_count.prompt_details.cache_read",
        "ai.usage.cachedInputTokens",
        "ai.usage.inputTokenDetails.cacheReadTokens",
    ),
    "$ai_cache_creation_input_tokens": (
        "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_write.input_tokens",
        "gen_ai.usage.cache_creation_input_tokens",
        "llm.token_count.prompt_details.cache_write",
        "ai.usage.inputTokenDetails.cacheWriteTokens",
    ),
    "$ai_reasoning_tokens": (
        "gen_ai.usage.reasoning.output_tokens",
        "gen_ai.usage.reasoning_tokens",
        "gen_ai.usage.details.reasoning_tokens",
        "llm.token_count.completion_details.reasoning",
        "ai.usage.reasoningTokens",
    ),
    "$ai_stop_reason": ("ai.response.finishReason", "gen_ai.response.finish_reasons", "llm.finish_reason"),
    "$ai_completion_id": ("gen_ai.response.id", "ai.response.id"),
    "$ai_time_to_first_token": ("gen_ai.response.time_to_first_chunk",),
    "$ai_http_status": ("http.response.status_code",),
    "$ai_temperature": ("gen_ai.request.temperature", "ai.settings.temperature"),
    "$ai_max_tokens": ("gen_ai.request.max_tokens", "ai.settings.maxOutputTokens"),
    "$ai_stream": ("gen_ai.request.stream", "gen_ai.is_streaming", "llm.is_streaming"),
}
"""Of a generation or an embedding. Other spans repeat their children's tokens, which must not count twice."""

CALL_JSON_PROPERTIES = {
    "$ai_input": (
        "gen_ai.input.messages",
        "ai.prompt.messages",
        "gen_ai.prompt",
        "llm.prompts",
        "ai.values",
    ),
    "$ai_output_choices": ("gen_ai.output.messages", "gen_ai.completion"),
    "$ai_tools": ("gen_ai.tool.definitions", "ai.prompt.tools"),
    "$ai_model_parameters": ("llm.invocation_parameters", "embedding.invocation_parameters"),
}
"""As `CALL_PROPERTIES`, for values that may come as JSON text."""

CALL_FLATTENED = {
    "llm.input_messages": "$ai_input",
    "gen_ai.prompt": "$ai_input",
    "llm.prompts": "$ai_input",
    "embedding.embeddings": "$ai_input",
    "llm.output_messages": "$ai_output_choices",
    "gen_ai.completion": "$ai_output_choices",
    "llm.choices": "$ai_output_choices",
    "llm.tools": "$ai_tools",
    "llm.request.functions": "$ai_tools",
}
"""Lists that come as one attribute for each leaf, such as `llm.input_messages.0.message.role`."""

STATE_PROPERTIES = {
    "$ai_input_state": (
        "gen_ai.tool.call.arguments",
        "ai.toolCall.args",
        "tool_arguments",
        "traceloop.entity.input",
        "input.value",
        "gen_ai.input.messages",
        "ai.prompt",
        "pydantic_ai.all_messages",
    ),
    "$ai_output_state": (
        "gen_ai.tool.call.result",
        "ai.toolCall.result",
        "tool_response",
        "traceloop.entity.output",
        "output.value",
        "gen_ai.output.messages",
        "ai.response.text",
        "ai.response.object",
        "final_result",
    ),
}
"""Of any other span."""

DISCARDED = ("logfire.json_schema", "ai.embeddings", "ai.embedding", "input.mime_type", "output.mime_type")
"""Of no use to an evaluation, and most of them large."""

PROVIDER_SDK_SCOPES = ("com.anthropic.sdk.",)
"""SDKs that trace each call themselves, beside any instrumentation that wraps them."""

TEXT_SETTINGS = {
    "com.anthropic.sdk.": "ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE=content",
    "opentelemetry.instrumentation.openai_v2": "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only"
    " and OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental",
    "opentelemetry.instrumentation.openai.v": "TRACELOOP_TRACE_CONTENT=true",
    "opentelemetry.instrumentation.anthropic": "TRACELOOP_TRACE_CONTENT=true",
    "openinference.": "OPENINFERENCE_HIDE_INPUTS=false and OPENINFERENCE_HIDE_OUTPUTS=false",
    "@arizeai/": "OPENINFERENCE_HIDE_INPUTS=false and OPENINFERENCE_HIDE_OUTPUTS=false",
    "@traceloop/": "TRACELOOP_TRACE_CONTENT=true",
    "pydantic-ai": "InstrumentationSettings(include_content=True)",
    "ai": "recordInputs and recordOutputs to true in experimental_telemetry",
    "": "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only",
}
"""What makes an instrumentation put text on its spans, by the start of its scope's name."""
