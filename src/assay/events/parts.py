"""The kinds of content part that providers and SDKs put in a message."""

from typing import Any, Literal

Kind = Literal["text", "reasoning", "media", "tool_call", "tool_result"]

_TYPES: dict[Kind, str] = {
    "text": "text input_text output_text refusal text-plain",
    "reasoning": "thinking redacted_thinking reasoning reasoning_content reasoning_text summary_text"
    " anthropic_redacted_thinking",
    "media": "image image_url input_image output_image image_generation_call audio input_audio output_audio"
    " audio_url video video_url file input_file document document_url blob uri media binary"
    " anthropic_image anthropic_document",
    "tool_call": "function function_call tool_call tool-call tool_use server_tool_use mcp_tool_use mcp_call"
    " custom custom_tool_call server_tool_call web_search_call file_search_call code_interpreter_call"
    " computer_call",
    "tool_result": "tool_result tool-result tool_call_response function_call_output custom_tool_call_output"
    " function_response mcp_tool_result web_search_tool_result computer_call_output"
    " server_tool_call_response web_fetch_tool_result code_execution_tool_result",
}
KIND_OF_TYPE: dict[str, Kind] = {name: kind for kind, names in _TYPES.items() for name in names.split()}


def part_text(part: dict[str, Any]) -> str:
    """The words of a text part, under whichever key its maker uses."""
    text = part.get("text") or part.get("content") or part.get("refusal")
    return text if type(text) is str else ""


def text_of_parts(value: object) -> str | None:
    """The answer text of a list of content parts, or None for any other value.

    Text parts are joined by a newline. Reasoning, media and tool calls are left out.
    """
    if type(value) is not list:
        return None
    texts = []
    has_part = False
    for part in value:
        if type(part) is str:
            texts.append(part)
        elif type(part) is dict and type(name := part.get("type")) is str:
            kind = KIND_OF_TYPE.get(name)
            has_part = has_part or kind is not None
            if kind == "text" and not part.get("thought") and (text := part_text(part)):
                texts.append(text)
        else:
            return None
    return "\n".join(texts) if has_part else None
