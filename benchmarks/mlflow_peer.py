"""MLflow's tracking server, and the rate at which it takes in spans."""

import itertools
import time

from benchmarks import peers
from benchmarks.workload import BATCH, otlp_batches
from tests.support.client import eventually

QUIET = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true", "MLFLOW_MODEL_CATALOG_URI": ""}


def python():
    return peers.install("mlflow", "mlflow==3.19.0")


def server(*options, **environment):
    def launch(folder, port):
        arguments = ["-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port), *options]
        arguments += ["--backend-store-uri", f"sqlite:///{folder}/mlflow.db"]
        return [*arguments, "--artifacts-destination", f"{folder}/artifacts"], QUIET | environment

    return peers.running(python(), launch, "/health")


def new_experiment(mlflow, name):
    reply = mlflow.http.post("/api/2.0/mlflow/experiments/create", json={"name": name})
    return reply.raise_for_status().json()["experiment_id"]


def send_spans(mlflow, experiment, bodies):
    headers = {"Content-Type": "application/x-protobuf", "X-MLflow-Experiment-Id": experiment}
    for body in bodies:
        mlflow.http.post("/v1/traces", content=body, headers=headers).raise_for_status()


def ingestion_rate(text, spans=3000):
    """Spans a second until they can be queried, with nothing scored and no job runner competing."""
    warm_up, *bodies = itertools.islice(otlp_batches(text), spans // BATCH + 1)
    with server("--workers", "1", MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false") as mlflow:
        send_spans(mlflow, new_experiment(mlflow, "warm-up"), [warm_up])
        experiment = new_experiment(mlflow, "timed")
        mlflow.usage.wait_until_quiet()
        began = time.perf_counter()
        send_spans(mlflow, experiment, bodies)
        eventually(lambda: _span_count(mlflow, experiment) >= spans)
        return spans / (time.perf_counter() - began)


def _span_count(mlflow, experiment):
    now = int(time.time() * 1000)
    question = {
        "experiment_ids": [experiment],
        "view_type": "SPANS",
        "metric_name": "span_count",
        "aggregations": [{"aggregation_type": "COUNT"}],
        "start_time_ms": now - 86_400_000,
        "end_time_ms": now + 60_000,
    }
    reply = mlflow.http.post("/api/3.0/mlflow/traces/metrics", json=question).raise_for_status().json()
    return sum(point["values"]["COUNT"] for point in reply.get("data_points", []))
