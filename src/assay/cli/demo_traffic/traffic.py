"""Makes up conversations and agent runs, as the events that an SDK would send."""

import json
import math
import random
import uuid
from collections.abc import Iterator
from datetime import datetime, timedelta
from importlib.resources import files
from typing import Any

import yaml

Event = dict[str, Any]
Message = dict[str, Any]

GOOD_PROMPT = 12
BAD_PROMPT = 13
"""The planted regression: the newer prompt, tried on part of the traffic, often leaves out its source."""

_VISITS_AN_HOUR = 10
_SUPPORT_MODELS = {
    ("openai", "gpt-4o-mini"): 5,
    ("anthropic", "claude-haiku-4-5"): 3,
    ("gemini", "gemini-2.5-flash"): 2,
}
_AGENT_MODELS = {("openai", "gpt-4o"): 1, ("anthropic", "claude-sonnet-4-5"): 1}
_INSTRUCTIONS = {
    GOOD_PROMPT: "You answer customers of an outdoor shop. Use only the article below, and cite its id.",
    BAD_PROMPT: "You answer customers of an outdoor shop. Be warm and natural, and use the article below.",
}
_OPENINGS = {
    "en": ["", "", "Happy to help. ", "Thanks for asking. "],
    "zh": ["", "您好！"],
    "ja": ["", "承知しました。"],
}
_SOURCES = {"en": " See [{id}].", "zh": "详见 [{id}]。", "ja": "詳しくは [{id}] をご覧ください。"}
_HANDOFF = "I'd like a colleague to look at this. I'm passing you to our support team now."
_REFUSAL = "I'm sorry, but I can't help with that here."
_PADDING = (
    " I do understand how much this matters to you, and we always want every order to go smoothly from start"
    " to finish. If there is anything else at all that I can do for you today, please just let me know."
)
_BLANKS = {
    "day": ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday"],
    "city": ["Denver", "Leeds", "Bergen", "Halifax", "Dunedin"],
    "product": ["rain shell", "down jacket", "daypack", "two-person tent", "sleeping bag"],
}
_AGENT_TASKS = [
    (
        "Cancel order {order} and refund me, please.",
        "refund_order",
        "Order {order} is cancelled, and ${amount} is on its way back to you.",
    ),
    (
        "Send order {order} to my office in {city} instead.",
        "change_address",
        "Done. Order {order} now goes to your office in {city}.",
    ),
    (
        "The {product} in {order} came damaged. I need a new one.",
        "replace_item",
        "A new {product} ships today, and you need not send the other back.",
    ),
]


class Shop:
    def __init__(self, rollout_at: datetime) -> None:
        self._random = random.Random(7)
        self._rollout_at = rollout_at
        self._topics = yaml.safe_load(files(__package__).joinpath("topics.yaml").read_bytes())

    def traffic(self, start: datetime, end: datetime) -> Iterator[Event]:
        """Busier by day than by night."""
        at = start
        while True:
            pace = _VISITS_AN_HOUR * (1 + 0.6 * math.sin((at.hour - 8) * math.pi / 12))
            if (at := at + timedelta(hours=self._random.expovariate(pace))) >= end:
                return
            yield from self.visit(at)

    def visit(self, at: datetime, most_turns: int = 3) -> list[Event]:
        visit = _Visit(self._random, at)
        if self._random.random() < 0.14:
            visit.run_agent()
        else:
            [topic] = self._random.choices(self._topics, [topic["weight"] for topic in self._topics])
            on_new_prompt = at >= self._rollout_at and self._random.random() < 0.4
            turns = min(most_turns, self._random.choice([1, 1, 1, 2, 2, 3]))
            visit.converse(topic, BAD_PROMPT if on_new_prompt else GOOD_PROMPT, turns)
        return visit.events


class _Visit:
    """One customer's session."""

    def __init__(self, chance: random.Random, at: datetime) -> None:
        self.events: list[Event] = []
        self._random = chance
        self._clock = at
        self._trace_id = ""
        self._customer = f"customer-{chance.randrange(1000, 3500)}"
        self._blanks = {name: chance.choice(words) for name, words in _BLANKS.items()} | {
            "order": f"#{chance.randrange(40_000, 90_000)}",
            "amount": f"{chance.randrange(19, 340)}.00",
        }
        self._shared: dict[str, Any] = {
            "synthetic": True,
            "$ai_session_id": f"session-{chance.getrandbits(40):010x}",
            "channel": chance.choice(["web", "web", "ios", "android"]),
            "plan": chance.choice(["guest", "member", "member"]),
        }

    def converse(self, topic: dict[str, Any], prompt: int, turns: int) -> None:
        self._use_model(_SUPPORT_MODELS)
        self._shared |= {"topic": topic["topic"], "language": topic["language"]}
        article = topic["article"]
        instructions = f"{_INSTRUCTIONS[prompt]}\n\n[{article['id']}] {article['title']}"
        messages: list[Message] = [{"role": "system", "content": instructions}]
        opening = self._random.choice(topic["exchanges"])
        follow_ups = self._random.sample(topic["follow_ups"], min(turns - 1, len(topic["follow_ups"])))
        for question, answer in (map(self._fill, exchange) for exchange in [opening, *follow_ups]):
            began = self._begin_trace()
            self._span("search_help_centre", 0.18, {"query": question}, [article])
            messages = [*messages, {"role": "user", "content": question}]
            named = {"$ai_prompt_name": "support-answer", "$ai_prompt_version": prompt}
            if self._random.random() < 0.012:
                self._generation("answer", messages, None, named)
                self._end_trace("support-chat", began, question, None)
                return
            reply = {"role": "assistant", "content": self._as_reply(answer, topic, prompt)}
            self._generation("answer", messages, reply, named)
            self._end_trace("support-chat", began, question, reply["content"])
            messages = [*messages, reply]
            self._clock += timedelta(seconds=self._random.uniform(15, 70))

    def _as_reply(self, answer: str, topic: dict[str, Any], prompt: int) -> str:
        """The right answer, as a model might give it."""
        chance = self._random
        language = topic["language"]
        if language == "en" and chance.random() < 0.09:
            return _HANDOFF if chance.random() < 0.7 else _REFUSAL
        text = chance.choice(_OPENINGS[language]) + answer
        if language == "en" and topic["topic"] == "billing" and chance.random() < 0.03:
            text += " This concerns your card 4242 4242 4242 4242."
        if language == "en" and chance.random() < 0.07:
            text += _PADDING
        if chance.random() < (0.38 if prompt == BAD_PROMPT else 0.025):
            return text
        cited = topic["article"]["id"] if chance.random() > 0.015 else f"KB-{chance.randrange(600, 999)}"
        return text + _SOURCES[language].format(id=cited)

    def run_agent(self) -> None:
        self._use_model(_AGENT_MODELS)
        self._shared |= {"topic": "orders", "language": "en"}
        task, tool, done = map(self._fill, self._random.choice(_AGENT_TASKS))
        messages: list[Message] = [
            {"role": "system", "content": "You manage orders. Look an order up before you change it."},
            {"role": "user", "content": task},
        ]
        began = self._begin_trace()
        attempts = self._random.choices([1, 2, 4], [85, 9, 6])[0]
        calls = [("look_up_order", attempt < attempts) for attempt in range(1, attempts + 1)]
        for name, fails in [*calls, (tool, False)]:
            messages = [*messages, *self._use_tool(messages, name, fails)]
        self._generation("reply", messages, {"role": "assistant", "content": done})
        self._end_trace("order-agent", began, task, done)

    def _use_tool(self, messages: list[Message], name: str, fails: bool) -> list[Message]:
        step = self._id()
        began = self._clock
        call_id = f"call_{self._random.getrandbits(32):08x}"
        inside = {"$ai_parent_id": step}
        arguments = {"order": self._blanks["order"]}
        function = {"name": name, "arguments": json.dumps(arguments)}
        call = {
            "role": "assistant",
            "tool_calls": [{"id": call_id, "type": "function", "function": function}],
        }
        self._generation("plan", messages, call, inside)
        result = {"error": "The order service timed out"} if fails else arguments | {"status": "ok"}
        trouble = {"$ai_is_error": True, "$ai_error": result["error"]} if fails else {}
        self._span(name, 2 if fails else 0.35, arguments, result, inside | trouble)
        self._add("$ai_span", {"$ai_span_name": "agent step", "$ai_span_id": step} | self._since(began))
        return [call, {"role": "tool", "tool_call_id": call_id, "content": json.dumps(result)}]

    def _generation(
        self, name: str, messages: list[Message], reply: Message | None, more: dict[str, Any] | None = None
    ) -> None:
        tokens = len(json.dumps(reply, ensure_ascii=False)) // 4
        failed = {
            "$ai_is_error": True,
            "$ai_http_status": 429,
            "$ai_error": "Rate limit reached for requests",
        }
        outcome = {"$ai_output_choices": [reply], "$ai_output_tokens": tokens} if reply else failed
        properties = {
            "$ai_span_name": name,
            "$ai_provider": self._provider,
            "$ai_model": self._model,
            "$ai_input": messages,
            "$ai_input_tokens": 420 + len(json.dumps(messages, ensure_ascii=False)) // 4,
        }
        self._add("$ai_generation", properties | self._take(0.4 + tokens / 70) | outcome | (more or {}))

    def _span(
        self, name: str, seconds: float, given: object, result: object, more: dict[str, Any] | None = None
    ) -> None:
        states = {"$ai_span_name": name, "$ai_input_state": given, "$ai_output_state": result}
        self._add("$ai_span", states | self._take(seconds) | (more or {}))

    def _begin_trace(self) -> datetime:
        self._trace_id = self._id()
        return self._clock

    def _end_trace(self, name: str, began: datetime, asked: str, answered: str | None) -> None:
        states = {"$ai_span_name": name, "$ai_input_state": asked, "$ai_output_state": answered}
        self._add("$ai_trace", states | self._since(began))

    def _add(self, event: str, properties: dict[str, Any]) -> None:
        """Stamped when the step ends, as the SDKs do."""
        self.events.append(
            {
                "event": event,
                "uuid": self._id(),
                "distinct_id": self._customer,
                "timestamp": self._clock.isoformat(),
                "properties": {"$ai_trace_id": self._trace_id} | self._shared | properties,
            }
        )

    def _take(self, usual_seconds: float) -> dict[str, float]:
        began = self._clock
        self._clock += timedelta(seconds=round(usual_seconds * self._random.lognormvariate(0, 0.3), 3))
        return self._since(began)

    def _since(self, began: datetime) -> dict[str, float]:
        return {"$ai_latency": (self._clock - began).total_seconds()}

    def _use_model(self, weights: dict[tuple[str, str], int]) -> None:
        [(self._provider, self._model)] = self._random.choices(list(weights), list(weights.values()))

    def _fill(self, text: str) -> str:
        return text.format(**self._blanks)

    def _id(self) -> str:
        return str(uuid.UUID(int=self._random.getrandbits(128), version=4))
