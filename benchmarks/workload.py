"""Synthetic support conversations of varied length, about 3 KB each, as SDK batches and as OTLP."""

import itertools
import json
import os
import random
import time
from datetime import UTC, datetime
from functools import cache

BATCH = 100
_DISTINCT_CONVERSATIONS = 10_000
"""Far more text than a compressor can see at once, so reusing it does not flatter the disk figures."""

EVALUATORS = {
    "No apology": "return properties.$ai_output_choices[1].content not ilike '%sorry%'",
    "Cheap and quick": "return properties.$ai_total_cost_usd <= 0.01 and properties.$ai_latency < 5",
    "No e-mail address": r"return not (reply_text =~ '[\\w.+-]+@[\\w-]+\\.[\\w.]+')",
}


@cache
def conversations():
    """Pairs of input messages and a reply. Word frequencies follow Zipf's law, as in prose."""
    draw = random.Random(1)
    words = ["".join(draw.choices("etaoinshrdlucmfwypvbgk", k=draw.randint(2, 9))) for _ in range(8000)]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))

    def text(mean_length):
        count = max(2, int(draw.lognormvariate(-0.18, 0.6) * mean_length / 6.4))
        return " ".join(draw.choices(words, cum_weights=weights, k=count))

    def conversation(number):
        roles = ["system", "user", *["assistant", "user"] * draw.randint(0, 2)]
        messages = [{"role": role, "content": text(2000 / len(roles))} for role in roles]
        return messages, ("Sorry, " if number % 10 == 0 else "") + text(1000)

    return [conversation(number) for number in range(_DISTINCT_CONVERSATIONS)]


def sdk_batches(size=BATCH, joined=1):
    """An endless supply of bodies for `/i/v1/ai/events`, cheap enough to make while timing.

    With `joined`, each input is that many conversations long, as an agent's is.
    """
    draw = random.Random(2)
    groups = [conversations()[start : start + joined] for start in range(0, len(conversations()), joined)]
    tails = [
        _sdk_properties([message for messages, _ in group for message in messages], group[-1][1], draw)
        for group in groups
    ]
    cycle = itertools.cycle(tails)

    def body():
        now, noise, pieces = datetime.now(UTC), os.urandom(32 * size).hex(), [b'{"batch":[']
        second = now.isoformat()[:19]
        for number, tail in enumerate(itertools.islice(cycle, size)):
            ids, micros = noise[64 * number : 64 * (number + 1)], min(now.microsecond + number, 999_999)
            head = (
                f'{{"event":"$ai_generation","distinct_id":"user-{random.getrandbits(12)}",'
                f'"uuid":"{ids[:8]}-{ids[8:12]}-4{ids[13:16]}-8{ids[17:20]}-{ids[20:32]}",'
                f'"timestamp":"{second}.{micros:06}+00:00","properties":{{"$ai_trace_id":"{ids[32:]}",'
            )
            pieces += head.encode(), tail, b","
        return b"".join([*pieces[:-1], b"]}"])

    return iter(body, None)


def _sdk_properties(messages, reply, draw):
    properties = {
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
    }
    return json.dumps(properties).encode()[1:] + b"}"


def otlp_batches():
    """An endless supply of protobuf requests, with one OpenInference span in each trace."""
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    requests = []
    for start in range(0, len(conversations()), BATCH):
        requests.append(request := ExportTraceServiceRequest())
        spans = request.resource_spans.add().scope_spans.add().spans
        for messages, reply in conversations()[start : start + BATCH]:
            span = spans.add(name="chat", kind=3)
            for key, value in _span_attributes(messages, reply).items():
                field = "int_value" if isinstance(value, int) else "string_value"
                setattr(span.attributes.add(key=key).value, field, value)

    def renewed(request):
        for span in request.resource_spans[0].scope_spans[0].spans:
            span.trace_id, span.span_id = random.randbytes(16), random.randbytes(8)
            span.end_time_unix_nano = time.time_ns()
            span.start_time_unix_nano = span.end_time_unix_nano - 800_000_000
        return request.SerializeToString()

    return map(renewed, itertools.cycle(requests))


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
