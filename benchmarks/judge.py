"""Judge verdicts a second on a loopback provider, beside MLflow's online judge, and use of the concurrency.

python -m benchmarks.judge                about a minute, and three more for MLflow
python -m benchmarks.judge --only assay   also: mlflow, or faults (5,000 generations, with a kill -9)
"""

import argparse
import itertools
import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks import mlflow_peer
from benchmarks.harness import Usage, assay_server, print_table, scratch_folder
from benchmarks.workload import BATCH, otlp_batches, sdk_batches
from tests.llm.faults import judge_through_faults
from tests.support.client import eventually
from tests.support.providers import Provider, Reply, add_key, approve, create_judge

_MLFLOW_PASS = 500
"""The most traces that its scheduler takes, once a minute."""
_MLFLOW_SETTINGS = {
    "MLFLOW_CRYPTO_KEK_PASSPHRASE": "for-this-benchmark",
    "MLFLOW_GATEWAY_API_BASE_ALLOWED_SCHEMES": "http",
    "MLFLOW_GATEWAY_API_BASE_ALLOW_PRIVATE_IPS": "true",
    "MLFLOW_ONLINE_SCORING_DEFAULT_TRACE_COMPLETION_BUFFER_SECONDS": "0",
}


@dataclass
class Rate:
    per_second: float
    cpu_ms_each: float


def send(assay, generations):
    headers = {"Authorization": f"Bearer {assay.token}", "Content-Type": "application/json"}
    for body in itertools.islice(sdk_batches(), generations // BATCH):
        assay.request("POST", "/i/v1/ai/events", 200, content=body, headers=headers)


def judged(server, provider, generations, **key_settings):
    """From the first generation sent until the last verdict can be queried."""
    assay, usage = server.client(), Usage(server.process.pid)
    approve(assay)
    assay.patch("", {"daily_cost_cap_usd": 1000})
    judge = create_judge(assay, add_key(assay, provider, set_as_active=True, **key_settings))

    def see_through(count):
        wanted = len(provider.calls) + count
        send(assay, count)
        eventually(lambda: len(provider.calls) >= wanted, seconds=600)
        eventually(lambda: assay.summary(judge)["counts"]["pass"] == wanted)

    see_through(BATCH)  # loads the provider's SDK
    cpu, began = usage.cpu_seconds(), time.perf_counter()
    see_through(generations)
    seconds = time.perf_counter() - began
    return Rate(generations / seconds, (usage.cpu_seconds() - cpu) / generations * 1000)


def instant(generations):
    with Provider() as provider, assay_server() as server:
        return judged(server, provider, generations)


def concurrency_in_use(concurrency, seconds=15):
    """Each answer takes one second. A slot that is never idle starts a call every second."""
    with Provider(lambda call: Reply(seconds=1)) as provider, assay_server() as server:
        generations = -(-concurrency * seconds // BATCH) * BATCH
        judged(server, provider, generations, concurrency=concurrency)
    starts = [call.at for call in provider.calls[BATCH:]]
    assert provider.most_running <= concurrency
    return 1 / statistics.fmean(
        next - start for start, next in zip(starts, starts[concurrency:], strict=False)
    )


def mlflow_rate():
    """Inside one pass of its scheduler, which flatters it: between passes it waits."""
    with Provider() as provider, mlflow_peer.server(**_MLFLOW_SETTINGS) as mlflow:
        experiment = mlflow_peer.new_experiment(mlflow, "judged")
        mlflow_peer.send_spans(mlflow, experiment, itertools.islice(otlp_batches(), _MLFLOW_PASS // BATCH))
        mlflow.usage.wait_until_quiet()
        url = str(mlflow.http.base_url).rstrip("/")
        setup = [
            mlflow_peer.python(),
            "-P",  # or this folder's statistics.py would hide Python's
            Path(__file__).with_name("mlflow_judge.py"),
            url,
            experiment,
            provider.url,
        ]
        subprocess.run(
            setup, check=True, cwd=mlflow.folder, env=mlflow_peer.QUIET | {"HOME": str(mlflow.folder)}
        )
        marks = []
        for calls in (_MLFLOW_PASS // 10, _MLFLOW_PASS):
            eventually(lambda calls=calls: len(provider.calls) >= calls, seconds=900)
            marks.append((len(provider.calls), time.perf_counter(), mlflow.usage.cpu_seconds()))
    calls, seconds, cpu = (last - first for first, last in zip(*marks, strict=True))
    return Rate(calls / seconds, cpu / calls * 1000)


def faults(generations):
    with scratch_folder() as folder:
        aftermath = judge_through_faults(folder / "data", generations, call_cap=generations * 6 // 5)
    rows = [*aftermath.outcomes.most_common(), ("calls made", aftermath.calls)]
    rows += [("calls on the books", aftermath.calls_on_the_books), ("the cap", generations * 6 // 5)]
    print_table([f"{generations:,} generations, one outcome each", ""], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--generations", type=int, default=5000)
    parser.add_argument("--only", choices=["assay", "mlflow", "faults"])
    options = parser.parse_args()
    if options.only == "faults":
        return faults(options.generations)
    rates = {}
    if options.only != "mlflow":
        rates["Assay"] = instant(options.generations)
        rows = [(limit, f"{concurrency_in_use(limit):.1%}") for limit in (16, 128)]
        print_table(["Concurrency, with 1 s answers", "In use"], rows)
    if options.only != "assay":
        rates["MLflow, inside a pass"] = mlflow_rate()
    slowest = min(rate.per_second for rate in rates.values())
    rows = [
        (name, f"{rate.per_second:,.1f}", f"{rate.cpu_ms_each:.1f}", f"{rate.per_second / slowest:.1f}x")
        for name, rate in rates.items()
    ]
    if options.only != "assay":
        rows.append(("MLflow's ceiling: 500 traces a minute", f"{_MLFLOW_PASS / 60:.1f}", "", ""))
    return print_table(["Instant answers", "Verdicts a second", "CPU ms each", "Ratio"], rows)


if __name__ == "__main__":
    main()
