"""What a judge is shown of a generation, a trace or a session."""

from collections.abc import Sequence
from itertools import takewhile

from assay.evaluations.kinds import KINDS, Kind
from assay.evaluators.protocol import Skip
from assay.evaluators.target import Target
from assay.events.event import GENERATION, TRACE, Event
from assay.events.exchange import Exchange, transcript
from assay.events.messages import Message, Reasoning, as_text
from assay.llm.prompts import PromptSection, is_own_call


def guide_to(kind: Kind) -> str:
    """Tells a judge what its sections hold."""
    if not kind.is_group:
        return (
            "You grade one reply of an AI application. `input` is what its model was given, `tools`"
            " what it could call, and `output` the reply to grade."
        )
    if kind.spans_traces:
        return (
            "You grade a whole conversation with an AI application. `steps` holds its model calls and"
            " other steps in order, `tools` what it could call, and `output` its last reply."
        )
    return (
        "You grade how an AI application handled one request. `steps` holds its model calls and other"
        " steps in order, `tools` what it could call, and `output` its final reply."
    )


def sections_of(target: Target) -> list[PromptSection]:
    """Raises Skip where there is nothing to judge."""
    if not KINDS[target.kind].is_group:
        return _of_generation(target.event)
    return _of_steps([event for event in target.events if not is_own_call(event.properties)])


def _of_generation(event: Event) -> list[PromptSection]:
    if event.is_error:
        raise Skip("trace_errored", "The generation itself failed, so there is no reply to judge.")
    exchange = Exchange(event.properties)
    given = transcript(exchange.input_messages)
    if not exchange.output_text.strip() and (exchange.raw_output is None or not given):
        raise _no_content()
    output = PromptSection("output", transcript(exchange.output_messages), essential=True)
    return [PromptSection("input", given or "(not recorded)"), *_tools([exchange]), output]


def _of_steps(events: Sequence[Event]) -> list[PromptSection]:
    exchanges = [Exchange(event.properties) for event in events]
    pairs = list(zip(events, exchanges, strict=True))
    replies = [
        exchange
        for kind in (GENERATION, TRACE)  # the trace's own output, if it has one, is the last word
        for event, exchange in pairs
        if event.event == kind and exchange.output_text.strip()
    ]
    if not replies:
        raise _no_content()
    conversation = _Conversation()
    steps = [
        f"## Step {number}: {_heading(event)}\n{conversation.unseen(event, exchange)}".rstrip()
        for number, (event, exchange) in enumerate(pairs, start=1)
    ]
    output = PromptSection("output", transcript(replies[-1].output_messages), essential=True)
    return [PromptSection("steps", "\n\n".join(steps)), *_tools(exchanges), output]


class _Conversation:
    """Each call sends the history again. A step shows only the messages that are new."""

    def __init__(self) -> None:
        self._last_call: list[str] = []
        self._instructions: set[str] = set()

    def unseen(self, event: Event, exchange: Exchange) -> str:
        if event.event != GENERATION:
            sides = (("input", exchange.raw_input), ("output", exchange.raw_output))
            return "\n".join(f"{side}: {as_text(value)}" for side, value in sides if value is not None)
        given = _lines(exchange.input_messages)
        # The last message is always shown, since a user may send the same one twice.
        pairs = zip(given[:-1], self._last_call, strict=False)
        repeated = sum(takewhile(bool, (new == old for new, old in pairs)))
        new = [line for line in given[repeated:] if line not in self._instructions]
        self._instructions.update(line for line in given if line.startswith("system:"))
        self._last_call = given + _lines(exchange.output_messages)
        note = [f"(after {len(given) - len(new)} messages shown above)"] if len(new) < len(given) else []
        return "\n".join([*note, *new, transcript(exchange.output_messages)])


def _lines(messages: Sequence[Message]) -> list[str]:
    """Without reasoning, which applications leave out when they send a reply back as history."""
    return [
        transcript([Message(each.role, tuple(part for part in each.parts if type(part) is not Reasoning))])
        for each in messages
    ]


def _heading(event: Event) -> str:
    kind = "model call" if event.event == GENERATION else event.event.removeprefix("$ai_")
    # The model's name is left out, since judges favour some makers.
    name = event.text("$ai_span_name") if event.event != GENERATION else ""
    said = event.text("$ai_feedback_text") or event.text("$ai_metric_value")
    failure = f"FAILED: {event.text('$ai_error')}" if event.is_error else ""
    return " ".join(filter(None, (kind, name, event.text("$ai_metric_name"), said, failure)))


def _tools(exchanges: Sequence[Exchange]) -> list[PromptSection]:
    offered = dict.fromkeys(f"- {tool.summary}" for exchange in exchanges for tool in exchange.tools)
    return [PromptSection("tools", "\n".join(offered))] if offered else []


def _no_content() -> Skip:
    return Skip("no_content", "No output was recorded, as in an SDK's privacy mode, so no judge was called.")
