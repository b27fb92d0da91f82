"""Request bodies, as SDK batches and as OTLP.

The load generator shares its cores with the server. So each body is encoded once, and only its ids and
times are overwritten before it is sent again.
"""

import itertools
import json
import math
import random
import re
import time
from datetime import UTC, datetime

import numpy as np

from benchmarks.text import Conversation, synthetic

BATCH = 100

EVALUATORS = {
    "No apology": "return properties.$ai_output_choices[1].content not ilike '%sorry%'",
    "Cheap and quick": "return properties.$ai_total_cost_usd <= 0.01 and properties.$ai_latency < 5",
    "No e-mail address": r"return not (reply_text =~ '[\\w.+-]+@[\\w-]+\\.[\\w.]+')",
}


# What stands in an encoded body where a fresh value of the same length goes.
_SDK_MARKS = {
    "uuid": "<uuid>".ljust(36, "~"),
    "trace": "<trace>".ljust(32, "~"),
    "second": "<second>".ljust(19, "~"),
    "micros": "<~us~>",
}
_OTLP_MARKS = {"trace": b"<~~~~trace~~~~~>", "span": b"<~span~>", "start": b"<~from~>", "end": b"<~till~>"}

_HEX_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)
_PLACE_VALUES = 10 ** np.arange(5, -1, -1)
_SPAN_NANOS = 800_000_000


class _Template:
    """An encoded body, and the places of its marks: one row of byte positions for each event."""

    def __init__(self, body, marks):
        self._bytes = np.frombuffer(bytearray(body), np.uint8)
        self._places = {}
        for name, mark in marks.items():
            starts = [found.start() for found in re.finditer(re.escape(mark), body)]
            self._places[name] = np.add.outer(starts, np.arange(len(mark)))

    def filled(self, **values):
        """A value has a row of bytes for each event, or one row for all."""
        for name, value in values.items():
            self._bytes[self._places[name]] = value
        return self._bytes.tobytes()


def sdk_batches(size=BATCH, joined=1, text=None):
    """An endless supply of bodies for `/i/v1/ai/events`. Without `text`, the conversations are synthetic.

    With `joined`, each input is that many conversations long, as an agent's is.
    """
    draw, noise = random.Random(2), np.random.default_rng()
    conversations = [_as_one(group) for group in _groups(text or synthetic(), joined)]
    marks = {name: mark.encode() for name, mark in _SDK_MARKS.items()}
    templates = [
        _Template(json.dumps({"batch": [_sdk_event(each, draw) for each in group]}).encode(), marks)
        for group in _groups(conversations, size)
    ]

    def renewed(template):
        now = datetime.now(UTC)
        digits = _HEX_DIGITS[noise.integers(16, size=(size, 36 + 32), dtype=np.uint8)]
        uuids, traces = digits[:, :36], digits[:, 36:]
        uuids[:, [8, 13, 14, 18, 19, 23]] = _row(b"--4-8-")  # the fixed characters of a version 4 uuid
        micros = np.minimum(now.microsecond + np.arange(size), 999_999)
        return template.filled(
            uuid=uuids,
            trace=traces,
            second=_row(now.isoformat()[:19].encode()),
            micros=_HEX_DIGITS[micros[:, np.newaxis] // _PLACE_VALUES % 10],
        )

    return map(renewed, itertools.cycle(templates))


def otlp_batches(text=None):
    """An endless supply of protobuf requests, with one OpenInference span in each trace."""
    noise = np.random.default_rng()
    templates = [
        _Template(_otlp_request(group), _OTLP_MARKS) for group in _groups(text or synthetic(), BATCH)
    ]

    def renewed(template):
        ids = noise.integers(256, size=(BATCH, 16 + 8), dtype=np.uint8)
        ends = (time.time_ns() + 1000 * np.arange(BATCH)).astype("<u8")[:, np.newaxis]
        starts = ends - _SPAN_NANOS
        return template.filled(
            trace=ids[:, :16], span=ids[:, 16:], start=starts.view(np.uint8), end=ends.view(np.uint8)
        )

    return map(renewed, itertools.cycle(templates))


def mean_event_size(text):
    """In bytes, as an SDK sends it."""
    draw = random.Random(2)
    return sum(len(json.dumps(_sdk_event(conversation, draw))) for conversation in text) / len(text)


def describe(text, corpus):
    origin = "from the corpus" if corpus else "synthetic"
    return (
        f"{len(text):,} conversations, {origin}. The mean SDK event has {mean_event_size(text):,.0f} bytes."
    )


def _groups(items, size):
    """Every item, in lists of exactly `size`. The last list is filled up from the start."""
    supply = itertools.cycle(items)
    return [list(itertools.islice(supply, size)) for _ in range(math.ceil(len(items) / size))]


def _as_one(conversations):
    messages = [message for conversation in conversations for message in conversation.messages]
    return Conversation(messages, conversations[-1].reply)


def _row(value):
    return np.frombuffer(value, np.uint8)


def _sdk_event(conversation, draw):
    messages, reply = conversation
    return {
        "event": "$ai_generation",
        "distinct_id": f"user-{draw.getrandbits(12)}",
        "uuid": _SDK_MARKS["uuid"],
        "timestamp": f"{_SDK_MARKS['second']}.{_SDK_MARKS['micros']}+00:00",
        "properties": {
            "$ai_trace_id": _SDK_MARKS["trace"],
            "$ai_model": draw.choice(["gpt-4o-mini", "gpt-4o"]),
            "$ai_provider": "openai",
            "$ai_input": messages,
            "$ai_output_choices": [{"role": "assistant", "content": reply}],
            "$ai_input_tokens": sum(len(message["content"]) for message in messages) // 4,
            "$ai_output_tokens": len(reply) // 4,
            "$ai_latency": round(draw.lognormvariate(0.3, 0.7), 3),
            "$ai_http_status": 200,
            "$lib": "posthog-python",
            "feature": draw.choice(["billing", "returns", "shipping"]),
        },
    }


def _otlp_request(conversations):
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    request = ExportTraceServiceRequest()
    spans = request.resource_spans.add().scope_spans.add().spans
    for messages, reply in conversations:
        span = spans.add(name="chat", kind=3, trace_id=_OTLP_MARKS["trace"], span_id=_OTLP_MARKS["span"])
        # Protobuf writes these times as eight bytes, little-endian.
        span.start_time_unix_nano = int.from_bytes(_OTLP_MARKS["start"], "little")
        span.end_time_unix_nano = int.from_bytes(_OTLP_MARKS["end"], "little")
        for key, value in _span_attributes(messages, reply).items():
            field = "int_value" if isinstance(value, int) else "string_value"
            setattr(span.attributes.add(key=key).value, field, value)
    return request.SerializeToString()


def _span_attributes(messages, reply):
    attributes = {
        "openinference.span.kind": "LLM",
        "llm.model_name": "gpt-4o-mini",
        "llm.provider": "openai",
        "llm.token_count.prompt": 500,
        "llm.token_count.completion": 250,
    }
    for side, turns in (("input", messages), ("output", [{"role": "assistant", "content": reply}])):
        for position, message in enumerate(turns):
            attributes |= {f"llm.{side}_messages.{position}.message.{key}": message[key] for key in message}
    return attributes
