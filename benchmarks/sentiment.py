"""Messages a second for each sentiment model, and how quickly capture answers meanwhile.

python -m benchmarks.sentiment [--model NAME_OR_FOLDER] [--messages 3000]

Without --model, the ONNX row is a MiniLM stand-in, which is about eight times as fast as the default model.
"""

import argparse
import random
import statistics
import time

from benchmarks.harness import Usage, assay_server, print_table, scratch_folder
from tests.support import sentiment_model
from tests.support.client import generation

_SENTENCES = [
    "I still have not received the parcel that I ordered {} days ago.",
    "Thank you, that solved it in under {} minutes!",
    "Please change the delivery address of order {} to my office.",
    "This is the worst support I have had, and I have asked {} times.",
    "Could you tell me whether item {} comes in a larger size?",
]


def messages(count, seed):
    """Of one to four sentences, and all different, so that the cache of scores does not help."""
    draw = random.Random(seed)
    for _ in range(count):
        sentences = draw.choices(_SENTENCES, k=draw.randint(1, 4))
        yield generation(question=" ".join(each.format(draw.randrange(10**6)) for each in sentences))


def capture_ms(assay):
    """The time of one capture request, with an event that is not evaluated."""
    began = time.perf_counter()
    body = {"batch": [generation() | {"event": "$ai_span"}]}
    assay.request(
        "POST", "/i/v1/ai/events", 200, json=body, headers={"Authorization": f"Bearer {assay.token}"}
    )
    time.sleep(0.02)
    return (time.perf_counter() - began - 0.02) * 1000


def measure(model, count):
    with assay_server(ASSAY_SENTIMENT_MODEL=model) as server:
        assay, usage = server.client(), Usage(server.process.pid)
        evaluation = assay.post("evaluation_templates/sentiment/use/", {"enabled": True})
        assay.send(*messages(10, seed=0))
        assay.settled(evaluation)
        idle, busy, events = [capture_ms(assay) for _ in range(50)], [], list(messages(count, seed=1))
        cpu, began = usage.cpu_seconds(), time.perf_counter()
        for start in range(0, count, 1000):
            assay.send(*events[start : start + 1000])
        while (coverage := assay.summary(evaluation)["coverage"])["queued"] or not busy:
            busy += [capture_ms(assay) for _ in range(15)]
        seconds, cpu = time.perf_counter() - began, usage.cpu_seconds() - cpu
        assert coverage["scored"] == count + 10, coverage
    waits = (statistics.median(idle), statistics.median(busy), max(busy))
    return f"{count / seconds:,.0f}", f"{cpu / count * 1000:.2f}", *(f"{wait:.1f}" for wait in waits)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model")
    parser.add_argument("--messages", type=int, default=3000)
    options = parser.parse_args()
    with scratch_folder() as folder:
        onnx = options.model or str(sentiment_model.build(folder))
        models = {"vader": "vader", options.model or "MiniLM stand-in, int8": onnx}
        rows = [(name, *measure(model, options.messages)) for name, model in models.items()]
    print_table(["Model", "Messages a second", "CPU ms each", "Capture ms: idle", "busy", "worst"], rows)


if __name__ == "__main__":
    main()
