"""Made-up support conversations, about 2 KB each."""

import json
from random import Random

_WORDS = (
    "the a your we you to of and is for in it that with can will have this on be please order refund parcel"
    " delivery account payment address invoice tracking warehouse courier return label days within business"
    " shipped delayed confirm update details customer support team help check status item size exchange"
    " policy receipt card bank discount voucher stock available tomorrow today week number email message"
    " thanks café"
)
_RARE = ["Sorry about that.", "I cannot do that.", "Write to help@shop.example.", "It is 078-05-1120."]
_TOOLS = [{"type": "function", "function": {"name": name}} for name in ("find_order", "refund", "escalate")]


def generations(count):
    random = Random(1)
    return [{"properties": _properties(random)} for _ in range(count)]


def _prose(random, fewest, most):
    return " ".join(random.choices(_WORDS.split(), k=random.randint(fewest, most))).capitalize() + "."


def _properties(random):
    order = f"#{random.randint(10000, 99999)}"
    messages = [{"role": "system", "content": _prose(random, 40, 80)}]
    for _ in range(random.randint(0, 5)):
        messages.append({"role": "user", "content": _prose(random, 5, 40)})
        messages.append({"role": "assistant", "content": _prose(random, 15, 60)})
    messages.append({"role": "user", "content": f"{_prose(random, 5, 40)} {random.choice([order, ''])}"})
    reply = _reply(random, order)
    return {
        "$ai_model": random.choice(["gpt-5-mini", "gpt-5", "claude-sonnet", "llama"]),
        "$ai_input": messages,
        "$ai_output_choices": [reply],
        "$ai_tools": _TOOLS,
        "$ai_input_tokens": len(json.dumps(messages)) // 4,
        "$ai_output_tokens": len(reply["content"]) // 4,
        "$ai_latency": round(random.lognormvariate(0.7, 0.7), 3),
        "$ai_total_cost_usd": round(random.uniform(0.0005, 0.014), 6),
        "$ai_http_status": random.choices([200, 429], [30, 1])[0],
    }


def _reply(random, order):
    text = " ".join([_prose(random, 15, 140), *random.sample([order, *_RARE, *[""] * 6], 2)]).strip()
    if random.random() < 0.3:
        text = json.dumps({random.choice(["answer", "answer", "reply"]): text, "confidence": 0.8})
    reply = {"role": "assistant", "content": text}
    if random.random() < 0.3:
        name = random.choice(["find_order", "refund", "cancel"])
        reply["tool_calls"] = [{"function": {"name": name, "arguments": json.dumps({"order_id": order})}}]
    return reply
