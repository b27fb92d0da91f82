"""Which column, or key of a JSON object, holds what."""

import re
from functools import lru_cache
from typing import Any

from assay.capture.files.rows import Options

NEEDED = (
    "an input and an output (such as `prompt` and `response`), `messages`, or PostHog's `event` and"
    " `properties`. Name yours with --input and --output."
)

# The first name that a row has wins. Letter case, spaces and punctuation do not count.
_NAMES = {
    "input": """$ai_input messages conversations conversation input inputs prompt request user_input
        user_prompt user_message user_query input_text prompt_text request_body question query instruction
        human message""",
    "output": """$ai_output_choices $ai_output output outputs response completion model_output model_response
        actual_output output_text response_text response_body assistant_response assistant_message
        assistant_reply ai_response bot_response llm_response generated_text generation reply choices answer
        assistant bot""",
    "instruction": "instruction",
    "system": "system system_prompt system_message",
    "timestamp": """timestamp created_at datetime date_time start_time started_at created ts logged_at
        request_time event_time sent_at timestamp_utc date time""",
    "time_of_day": "time",
    "distinct_id": "distinct_id user_id end_user_id customer_id user username user_email",
    "$ai_model": "$ai_model model model_name model_id",
    "$ai_provider": "$ai_provider provider",
    "$ai_session_id": "$ai_session_id session_id session conversation_id thread_id chat_id",
    "$ai_trace_id": "$ai_trace_id trace_id trace",
    "$ai_tools": "$ai_tools tools",
    "$ai_error": "$ai_error error error_message",
    "$ai_latency": "$ai_latency latency latency_s latency_sec latency_seconds duration_s duration_seconds",
    "latency_ms": "latency_ms duration_ms response_time_ms",
    "$ai_input_tokens": "$ai_input_tokens input_tokens prompt_tokens",
    "$ai_output_tokens": "$ai_output_tokens output_tokens completion_tokens",
    "$ai_total_cost_usd": "$ai_total_cost_usd total_cost_usd cost_usd",
}
_TRANSCRIPTS = ("messages", "conversations", "conversation")
_PUNCTUATION = re.compile(r"[\W_]+")


def _plain(name: str) -> str:
    return _PUNCTUATION.sub("", name.casefold().removeprefix("*.").removeprefix("properties."))


@lru_cache(maxsize=256)
def columns_of(keys: tuple[str, ...], options: Options) -> dict[str, str]:
    """The key for each purpose that has one. No key serves two."""
    free = {_plain(key): key for key in reversed(keys)}
    chosen = {"input": options.input, "output": options.output, "timestamp": options.timestamp}
    found = {
        purpose: free.pop(_plain(name)) for purpose, name in chosen.items() if name and _plain(name) in free
    }
    for purpose, names in _NAMES.items():
        if chosen.get(purpose) is not None:
            continue
        if purpose == "time_of_day" and _plain(found.get("timestamp", "")) != "date":
            continue
        if purpose == "input" and not free.keys().isdisjoint(("assistant", "bot")):
            names += " user"  # then that column holds what the user said
        if name := next((name for name in map(_plain, names.split()) if name in free), None):
            found[purpose] = free.pop(name)
    return found


def is_event(keys: Any) -> bool:
    return "event" in keys and "properties" in keys


def has_row_columns(keys: tuple[str, ...], options: Options) -> bool:
    found = columns_of(keys, options)
    if "input" in found and ("output" in found or _plain(found["input"]) in _TRANSCRIPTS):
        return True
    return is_event([_plain(key) for key in keys])


def is_row(value: Any, options: Options) -> bool:
    """Tells a row from an object that holds rows, which may itself be under `conversations`."""
    if type(value) is not dict:
        return False
    if is_event(value):
        return True
    found = columns_of(tuple(value), options)
    if "input" not in found or "output" in found:
        return "input" in found
    turns = value[found["input"]]
    return type(turns) is list and bool(turns) and is_turn(turns[0])


def is_turn(value: Any) -> bool:
    return type(value) is dict and ("role" in value or ("from" in value and "value" in value))
