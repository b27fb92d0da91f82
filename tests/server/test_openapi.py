import os
import re

import httpx2
import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from schemathesis import GenerationMode
from schemathesis.checks import CHECKS, load_all_checks
from starlette.routing import compile_path

from assay.operations.operation import all_operations
from assay.server.capture_routes import Capture
from assay.server.operating import operating_routes
from tests.support.client import generation
from tests.support.servers import new_project

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "2"))
# With made-up addresses and tokens, these would have the server call other hosts.
CALLS_OUT = re.compile(r"provider_key$|_integration$|update_organization")


@pytest.fixture(scope="module")
def document(furnished):
    return httpx2.get(f"{furnished.assay.url}/api/openapi.json", timeout=60).json()


def test_the_document_is_valid_and_has_every_route(furnished, document):
    schemathesis.openapi.from_dict(document).validate()
    described = {
        (method.upper(), path.rstrip("/")) for path, item in document["paths"].items() for method in item
    }
    routes = [(route.method, route.path) for operation in all_operations() for route in operation.routes]
    routes += [("POST", route.path) for route in Capture(furnished.services, bodies=None).routes()]
    routes += [("GET", route.path) for route in operating_routes(furnished.services)]
    assert described == {(method, compile_path(path)[1].rstrip("/")) for method, path in routes}


def test_replies_with_real_content_follow_the_document(furnished, document):
    for operation in all_operations():
        for route in operation.routes if operation.effect == "read" else ():
            responses = document["paths"][compile_path(route.path)[1]][route.method.lower()]["responses"]
            for arguments in furnished.calls(operation):
                reply = furnished.send(furnished.assay, route, arguments)
                schema = responses[str(reply.status_code)]["content"]["application/json"]["schema"]
                Draft202012Validator(schema | {"components": document["components"]}).validate(reply.json())


def test_what_a_list_gives_can_be_sent_back(assay):
    assay.send(event := generation())
    labels = f"evaluations/{assay.hog('return true')['id']}/labels/"
    assay.post(labels, {"labels": [{"target_id": event["uuid"], "label": "fail"}]})
    assert assay.post(labels, {"labels": assay.get(labels)["results"]})["saved"] == 1
    directory = assay.post("evaluation_directories/", {"name": "Old"})
    assert (
        assay.patch(f"evaluation_directories/{directory['id']}/", directory | {"name": "New"})["name"]
        == "New"
    )
    assert assay.post("evaluation_directories/", directory)["id"] != directory["id"]


def test_the_page_shows_every_route_and_loads_nothing(furnished, document):
    page = httpx2.get(f"{furnished.assay.url}/api/docs", timeout=60).text
    assert all(f"<code>{path}</code>" in page for path in document["paths"])
    assert not re.search(r"<script|<link|<img|@import", page)
    assert set(re.findall(r'href="#([^"]+)"', page)) <= set(re.findall(r'id="([^"]+)"', page))


def test_links_to_other_pages_use_the_public_address(server, assay, monkeypatch):
    monkeypatch.setattr(server.settings, "public_url", "https://evals.example.com")
    assay.hog("return true"), assay.hog("return true")
    address = f"https://evals.example.com/api/projects/{assay.project_id}/evaluations/?limit=1&offset=1"
    assert assay.get("evaluations/", limit=1)["next"] == address


def test_generated_requests_get_no_500_and_no_reply_off_the_document(server, document):
    """FUZZ_EXAMPLES=100 makes it a long run."""
    assay = new_project(server.settings.url)
    assay.send(event := generation())
    ids = {"evaluations": assay.hog("return true")["id"], "traces": event["uuid"]}
    for kind in ("evaluation_reports", "evaluation_alerts"):
        ids[kind] = assay.post(f"llm_analytics/{kind}/", {"evaluation": ids["evaluations"]})["id"]
    known = {
        "evaluation": ids["evaluations"],
        "evaluationId": ids["evaluations"],
        "target_event_id": event["uuid"],
    }
    key, failures = assay.with_scopes("*").key, []
    load_all_checks()
    checks = CHECKS.get_by_names(
        ["status_code_conformance", "content_type_conformance", "response_schema_conformance"]
    )

    def send(case, uses_known_ids):
        if case.path_parameters:
            case.path_parameters["project_id"] = "@current"
        if isinstance(case.body, dict):
            case.body.pop("delivery_targets", None)  # nothing may be sent to a made-up address
            case.body.pop("deleted", None)
            case.body |= {name: id for name, id in known.items() if uses_known_ids and name in case.body}
        if uses_known_ids and (owner := case.path.partition("/{id}")[0].rpartition("/")[2]) in ids:
            case.path_parameters["id"] = ids[owner]
        bearer = key if case.path.startswith(("/api/", "/metrics")) else assay.token
        response = case.call(base_url=assay.url, headers={"Authorization": f"Bearer {bearer}"})
        try:
            case.validate_response(response, checks=checks)
        except BaseExceptionGroup as group:
            failures.append((case.method, case.path, case.query, case.body, str(group.exceptions[0])))

    for found in schemathesis.openapi.from_dict(document).get_all_operations():
        operation = found.ok()
        if not CALLS_OUT.search(operation.definition.raw["operationId"].removesuffix("_2")):
            cases = st.one_of(operation.as_strategy(mode) for mode in GenerationMode)
            options = settings(
                max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
            )
            options(given(cases, st.booleans())(send))()
    assert failures == []
