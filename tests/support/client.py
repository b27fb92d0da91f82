"""A client of one project on a running server, as a user's script would be."""

import time
import uuid
from datetime import UTC, datetime, timedelta

import httpx2

TLS = httpx2.create_ssl_context()
"""Shared, since loading the certificates for each new client takes longer than most requests do."""


def generation(reply="Hello!", question="Hi", *, at=None, ago=None, properties=None, **extra):
    """An event as an SDK sends it. Keywords become plain properties; `properties` takes the `$ai_` ones."""
    timestamp = at or datetime.now(UTC) - (ago or timedelta())
    return {
        "event": "$ai_generation",
        "uuid": str(uuid.uuid4()),
        "distinct_id": "user-1",
        "timestamp": timestamp.isoformat(),
        "properties": {
            "$ai_trace_id": str(uuid.uuid4()),
            "$ai_model": "gpt-4o-mini",
            "$ai_provider": "openai",
            "$ai_input": [{"role": "user", "content": question}],
            "$ai_output_choices": [{"role": "assistant", "content": reply}],
            **extra,
            **(properties or {}),
        },
    }


def eventually(check, seconds=60):
    """The first truthy value of `check()`."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


class Client:
    """A path without a leading slash lies under the project. Each call asserts its status."""

    def __init__(self, url, key, project_id=1):
        self.url, self.key, self.project_id = url, key, project_id
        self.http = httpx2.Client(
            base_url=url, headers={"Authorization": f"Bearer {key}"}, timeout=60, verify=TLS
        )
        self._token = None

    @property
    def token(self):
        self._token = self._token or self.get("")["api_token"]
        return self._token

    def request(self, method, path, status=None, **options):
        """Without `status`, any success will do."""
        path = path if path.startswith("/") else f"/api/projects/{self.project_id}/{path}"
        response = self.http.request(method, path, **options)
        assert response.status_code == status if status else response.is_success, response.text
        return response.json() if response.content else None

    def get(self, path, status=None, **params):
        return self.request("GET", path, status, params=params)

    def post(self, path, body=None, status=None):
        return self.request("POST", path, status, json=body)

    def patch(self, path, body, status=None):
        return self.request("PATCH", path, status, json=body)

    def delete(self, path, status=None):
        return self.request("DELETE", path, status)

    def with_scopes(self, *scopes):
        key = self.post("api_keys/", {"name": "+".join(scopes), "scopes": scopes})
        return Client(self.url, key["value"], self.project_id)

    def send(self, *events):
        """Capture events, and wait until they and their inline results are stored."""
        headers = {"Authorization": f"Bearer {self.token}"}
        answer = self.request("POST", "/i/v1/ai/events", 200, json={"batch": events}, headers=headers)
        self.wait_until_stored()
        return answer

    def wait_until_stored(self):
        eventually(lambda: self.get("capture_status/")["waiting_events"] == 0)

    def hog(self, source, status=201, **fields):
        """Create an enabled Hog evaluation."""
        body = {"name": "A check", "evaluation_type": "hog", "evaluation_config": {"source": source}}
        return self.post("evaluations/", body | {"enabled": True} | fields, status)

    def edit(self, evaluation, status=None, **fields):
        return self.patch(f"evaluations/{evaluation['id']}/", fields, status)

    def run(self, evaluation, event):
        return self.post(
            "evaluation_runs/", {"evaluation_id": evaluation["id"], "target_event_id": event["uuid"]}
        )

    def summary(self, evaluation, **params):
        return self.get(f"evaluations/{evaluation['id']}/summary/", **params)

    def settled(self, evaluation, **params):
        """The summary, once nothing is queued."""
        eventually(lambda: self.summary(evaluation, **params)["coverage"]["queued"] == 0)
        return self.summary(evaluation, **params)

    def results(self, evaluation, **params):
        return self.get(f"evaluations/{evaluation['id']}/results/", **params)["results"]

    def sql(self, query, **values):
        return self.post("query/", {"query": {"kind": "HogQLQuery", "query": query, "values": values}})[
            "results"
        ]
