"""The addresses of pages, under the paths that PostHog's links use."""

from dataclasses import dataclass
from urllib.parse import quote


@dataclass(frozen=True)
class Links:
    server_url: str
    project_id: int

    def page(self, path: str) -> str:
        return f"{self.server_url}/project/{self.project_id}{path}"

    def evaluation(self, id: str) -> str:
        return self.page(f"/ai-evals/evaluations/{id}")

    def trace(self, trace_id: str, generation_id: str | None = None) -> str:
        event = f"?event={generation_id}" if generation_id else ""
        return self.page(f"/ai-observability/traces/{quote(trace_id, safe='')}{event}")

    def session(self, session_id: str) -> str:
        return self.page(f"/ai-observability/sessions/{quote(session_id, safe='')}")

    def target(self, kind: str, target_id: str, trace_id: str | None) -> str:
        """A generation that belongs to no trace is shown as a trace of its own, under its uuid."""
        if kind == "generation":
            return self.trace(trace_id or target_id, target_id)
        return self.trace(target_id) if kind == "trace" else self.session(target_id)
