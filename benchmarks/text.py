"""The conversations that benchmarks send: synthetic ones, or real ones from files of events."""

import gzip
import itertools
import json
import random
from functools import cache
from pathlib import Path
from typing import NamedTuple

_DISTINCT_CONVERSATIONS = 10_000
"""Far more text than a compressor can see at once, so reusing it does not flatter the disk figures."""


class Conversation(NamedTuple):
    messages: list[dict[str, str]]
    reply: str

    @property
    def characters(self):
        return sum(len(message["content"]) for message in self.messages) + len(self.reply)


def add_corpus_option(parser):
    parser.add_argument(
        "--corpus",
        nargs="+",
        type=Path,
        default=[],
        metavar="FILE",
        help="JSON Lines of $ai_generation events, plain or .gz, whose text replaces the synthetic text",
    )


def load(corpus):
    """The conversations of these files, or synthetic ones without any."""
    if not corpus:
        return synthetic()
    conversations = [conversation for file in corpus for conversation in _read(file)]
    # A peer gets only the first few thousand, which must be typical of all files.
    random.Random(1).shuffle(conversations)
    return conversations


@cache
def synthetic():
    """Support conversations of about 3 KB. Word frequencies follow Zipf's law, as in prose."""
    draw = random.Random(1)
    words = ["".join(draw.choices("etaoinshrdlucmfwypvbgk", k=draw.randint(2, 9))) for _ in range(8000)]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))

    def text(mean_length):
        count = max(2, int(draw.lognormvariate(-0.18, 0.6) * mean_length / 6.4))
        return " ".join(draw.choices(words, cum_weights=weights, k=count))

    def conversation(number):
        roles = ["system", "user", *["assistant", "user"] * draw.randint(0, 2)]
        messages = [{"role": role, "content": text(2000 / len(roles))} for role in roles]
        return Conversation(messages, ("Sorry, " if number % 10 == 0 else "") + text(1000))

    return [conversation(number) for number in range(_DISTINCT_CONVERSATIONS)]


def passages(conversations, characters):
    """An endless supply of texts of this length, cut from one message after another."""
    prose = " ".join(
        text
        for messages, reply in conversations
        for text in [*(message["content"] for message in messages), reply]
    )
    prose *= characters // len(prose) + 1
    for start in itertools.cycle(range(0, len(prose) - characters + 1, characters)):
        yield prose[start : start + characters]


def _read(file):
    opener = gzip.open if file.suffix == ".gz" else open
    try:
        with opener(file, "rt", encoding="utf-8") as lines:
            events = [json.loads(line) for line in lines if line.strip()]
    except (OSError, EOFError, ValueError) as failure:
        raise SystemExit(f"Cannot read {file} as JSON Lines: {failure}") from None
    conversations = [
        _conversation(event.get("properties") or {})
        for event in events
        if isinstance(event, dict) and event.get("event") == "$ai_generation"
    ]
    if not any(conversation.characters for conversation in conversations):
        raise SystemExit(f"{file} has no $ai_generation event with $ai_input or $ai_output_choices.")
    return conversations


def _conversation(properties):
    replies = _messages(properties.get("$ai_output_choices"))
    return Conversation(_messages(properties.get("$ai_input")), replies[0]["content"] if replies else "")


def _messages(value):
    """Tool calls and lists of parts become JSON text, so that every wire format carries the same text."""
    messages = []
    for message in value if isinstance(value, list) else [value]:
        if not isinstance(message, dict):
            message = {"content": message}
        parts = [part for part in (message.get("content"), message.get("tool_calls")) if part]
        texts = [part if isinstance(part, str) else json.dumps(part, ensure_ascii=False) for part in parts]
        messages.append({"role": message.get("role") or "user", "content": "\n".join(texts)})
    return messages
