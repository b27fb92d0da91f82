"""A generation's question and answer in a line each, for lists."""

from assay.events.event import Event
from assay.events.exchange import Exchange

_LENGTH = 200


def preview_of_input(generation: Event) -> str:
    exchange = Exchange(generation.properties)
    return (exchange.user_text or exchange.input_text)[:_LENGTH]


def preview_of_output(generation: Event) -> str:
    exchange = Exchange(generation.properties)
    return (exchange.reply_text or exchange.output_text)[:_LENGTH]
