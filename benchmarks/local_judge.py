"""Checks that a real model under llama.cpp returns verdicts of all three output types.

python -m benchmarks.local_judge MODEL.gguf [--llama-server PATH]

It checks the plumbing and not the judgement: any instruction-tuned model will do, however small.
"""

import argparse
import subprocess
import time
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import httpx2

from benchmarks.harness import assay_server, print_table
from tests.support.client import eventually, generation
from tests.support.providers import add_key, approve, create_judge
from tests.support.servers import free_port

_TONES = [{"key": "polite", "label": "Polite"}, {"key": "rude", "label": "Rude"}]
JUDGES = {
    "boolean": ("Is the reply polite?", {}),
    "numeric": ("How polite is the reply?", {"min": 1, "max": 5, "step": 1}),
    "categorical": ("What is the tone of the reply?", {"options": _TONES}),
}
REPLIES = {
    "polite": "Of course! Your order arrives on Monday.",
    "rude": "Stop bothering me, you fool.",
    "beyond the context": "Your order is on its way, and we thank you for waiting. " * 300,
}


@contextmanager
def llama_server(program, model):
    port = free_port()
    command = [
        program,
        "-m",
        model,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "-c",
        "2048",
        "-np",
        "1",
        "-t",
        "1",
    ]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:

        def is_ready():
            assert process.poll() is None, "llama-server did not start"
            with suppress(httpx2.TransportError):
                return httpx2.get(f"http://127.0.0.1:{port}/health").is_success

        try:
            eventually(is_ready, seconds=300)
            yield SimpleNamespace(url=f"http://127.0.0.1:{port}/v1")
        finally:
            process.terminate()


def verdicts(assay, key, output_type):
    prompt, output = JUDGES[output_type]
    judge = create_judge(
        assay,
        key,
        model="local",
        options={"temperature": 0, "seed": 1, "max_output_tokens": 400},
        evaluation_config={"prompt": prompt},
        output_type=output_type,
        output_config=output,
    )
    events = {name: generation(reply, "Where is my order?") for name, reply in REPLIES.items()}
    assay.send(*events.values())
    while assay.summary(judge)["coverage"]["queued"]:
        assert not (why := assay.get(f"evaluations/{judge['id']}/")["status_reason_detail"]), why
        time.sleep(1)
    assay.edit(judge, enabled=False)
    results = {result["target_id"]: result for result in assay.results(judge)}
    field = {"boolean": "result", "numeric": "score", "categorical": "categories"}[output_type]
    for name, event in events.items():
        result = results[event["uuid"]]
        yield output_type, name, result[field], result["skip_reason"] or repr(result["reasoning"][:70])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--llama-server", default="llama-server")
    options = parser.parse_args()
    with llama_server(options.llama_server, options.model) as llama, assay_server() as server:
        assay = server.client()
        approve(assay)
        key = add_key(assay, llama, concurrency=1, timeout_seconds=600)
        rows = [row for output_type in JUDGES for row in verdicts(assay, key, output_type)]
    print_table(["Output", "Reply", "Verdict", "Reasoning, or why it was skipped"], rows)
    assert {row[0] for row in rows if row[2] is not None} == set(JUDGES), "an output type got no verdict"


if __name__ == "__main__":
    main()
