"""Gives a server's first project one of everything, and calls any operation on those things."""

from dataclasses import dataclass
from datetime import timedelta

from starlette.routing import compile_path

from assay.capture.posthog import read_event
from assay.events.packing import pack
from assay.server.mcp.tools import input_schema
from assay.store.inbox.appending import columns_of
from assay.store.tables.queues import SET_ASIDE, inbox
from tests.support.client import Client, eventually, generation
from tests.support.providers import add_key, approve, create_judge
from tests.support.servers import API_KEY

PRIVATE = "confidential"
"""Every text of the first project holds this word."""


@dataclass
class Furnished:
    services: object
    assay: Client
    ids: dict
    """By the path segment that comes before `{id}`."""
    examples: dict
    """A value for each required argument."""

    def calls(self, operation):
        """Arguments that name the first project's things. An `id` is tried with each kind that could fit."""
        required = input_schema(operation.request).get("required", [])
        arguments = {name: self.examples[name] for name in required if name in self.examples}
        if operation.name == "query":
            arguments["query"] = {"query": arguments["query"]}
        if "id" not in required:
            return [arguments]
        owner = (
            operation.routes[0].path.partition("/{id")[0].rpartition("/")[2]
            if operation.routes
            else "evaluations"
        )
        return [arguments | {"id": id} for id in self.ids[owner]]

    def send(self, client, route, arguments):
        _, template, parameters = compile_path(route.path)
        arguments = arguments | {"project_id": client.project_id}
        rest = {name: value for name, value in arguments.items() if name not in {*parameters, "project_id"}}
        place = "params" if route.method in ("GET", "DELETE") else "json"
        return client.http.request(route.method, template.format(**arguments), **{place: rest})


def _set_aside_request(store):
    row = columns_of(pack([read_event(generation(PRIVATE), 1)]))
    request = inbox.insert().values(**row, project_id=1, received_at=1, available_at=SET_ASIDE)
    with store.inbox.database.write() as connection:
        return connection.execute(request).inserted_primary_key.id


def furnish(server, provider):
    assay = Client(server.settings.local_url, API_KEY)
    assay.patch("", {"name": PRIVATE})
    approve(assay)
    key = add_key(assay, provider, name=PRIVATE)
    judge = create_judge(assay, key, name=PRIVATE, enabled=False)
    hog = assay.hog("print(reply_text); return false", name=PRIVATE)
    score = assay.hog("return 1", name=PRIVATE, output_type="numeric")
    event = generation(f"{PRIVATE} words of a stranger", PRIVATE, ago=timedelta(hours=1))
    assay.send(event)
    label = {"target_id": event["uuid"], "label": "pass", "note": PRIVATE}
    assay.post(f"evaluations/{hog['id']}/labels/", {"labels": [label]})
    backfill = assay.post(f"evaluations/{hog['id']}/backfills/", {"window_start": "-1d"})
    subscription = {"evaluation": hog["id"], "name": PRIVATE}
    report = assay.post("llm_analytics/evaluation_reports/", subscription | {"max_sample_size": 0})
    run = assay.post(f"llm_analytics/evaluation_reports/{report['id']}/generate/")
    alert = assay.post("llm_analytics/evaluation_alerts/", subscription | {"enabled": False})
    eventually(lambda: assay.get(f"evaluations/{hog['id']}/backfills/{backfill['id']}/")["finished_at"])
    eventually(
        lambda: assay.get(f"llm_analytics/evaluation_reports/{report['id']}/runs/{run['id']}/")["content"]
    )
    ids = {
        "evaluations": [hog["id"], judge["id"], score["id"]],
        "evaluation_directories": [assay.post("evaluation_directories/", {"name": PRIVATE})["id"]],
        "evaluation_reports": [report["id"]],
        "evaluation_alerts": [alert["id"]],
        "provider_keys": [key["id"]],
        "api_keys": [assay.post("api_keys/", {"name": PRIVATE, "scopes": ["query:read"]})["id"]],
        "integrations": [
            server.services.reporting.integrations.create(1, PRIVATE, "xoxb-unused", "admin").id
        ],
        "set_aside": [_set_aside_request(server.services.store)],
        "traces": [event["properties"]["$ai_trace_id"]],
    }
    examples = {
        **dict.fromkeys(("evaluation", "evaluationId"), hog["id"]),
        **dict.fromkeys(("target_event_id", "generation_id", "target_id"), event["uuid"]),
        "traceId": ids["traces"][0],
        "backfill_id": backfill["id"],
        "run_id": run["id"],
        "key_id": key["id"],
        "key": "valid-json",
        "keys": ["disk_full"],
        "name": "Another",
        "source": "return true",
        "evaluation_type": "hog",
        "evaluation_config": {"source": "return true"},
        "window_start": "-1d",
        "version": 1,
        "labels": [label | {"label": "fail", "note": ""}],
        "csv": f"target_id,label\n{event['uuid']},fail",
        "query": "SELECT toString(properties) FROM events UNION ALL SELECT name FROM evaluations",
    }
    return Furnished(server.services, assay, ids, examples)
