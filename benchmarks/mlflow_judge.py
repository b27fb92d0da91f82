"""Sets up an online judge on an MLflow server. Runs in MLflow's own environment.

python mlflow_judge.py MLFLOW_URL EXPERIMENT_ID PROVIDER_URL
"""

import sys

import mlflow
from mlflow.entities import gateway_endpoint
from mlflow.genai import judges, scorers
from mlflow.tracking._tracking_service import utils


def start_judge(server_url, experiment_id, provider_url):
    mlflow.set_tracking_uri(server_url)
    mlflow.set_experiment(experiment_id=experiment_id)
    judge = judges.make_judge(
        name="polite",
        instructions="Is the reply polite? Question: {{ inputs }} Reply: {{ outputs }}",
        feedback_value_type=bool,
        model=f"gateway:/{add_endpoint(provider_url)}",
    )
    judge.register().start(sampling_config=scorers.ScorerSamplingConfig(sample_rate=1))


def add_endpoint(provider_url, name="loopback"):
    """An online judge can reach its model only through MLflow's gateway."""
    store = utils._get_store()
    secret = store.create_gateway_secret(name, {"api_key": "none"}, "openai", {"api_base": provider_url})
    model = store.create_gateway_model_definition(name, secret.secret_id, "openai", "gpt-4o-mini")
    primary = gateway_endpoint.GatewayModelLinkageType.PRIMARY
    store.create_gateway_endpoint(
        name, [gateway_endpoint.GatewayEndpointModelConfig(model.model_definition_id, primary)]
    )
    return name


if __name__ == "__main__":
    start_judge(*sys.argv[1:])
