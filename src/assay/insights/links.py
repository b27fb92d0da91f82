"""The addresses of pages, under the paths that PostHog's links use."""

from dataclasses import dataclass
from urllib.parse import quote

from assay.evaluations.kinds import KINDS, TargetKind


@dataclass(frozen=True)
class Links:
    server_url: str
    project_id: int

    def page(self, path: str) -> str:
        return f"{self.server_url}/project/{self.project_id}{path}"

    def evaluation(self, id: str) -> str:
        return self.page(f"/ai-evals/evaluations/{id}")

    def trace(self, trace_id: str, event_id: str | None = None) -> str:
        event = f"?event={event_id}" if event_id else ""
        return self.page(f"/ai-observability/traces/{quote(trace_id, safe='')}{event}")

    def session(self, session_id: str) -> str:
        return self.page(f"/ai-observability/sessions/{quote(session_id, safe='')}")

    def target(self, kind_name: TargetKind, target_id: str, trace_id: str | None) -> str:
        """An event that belongs to no trace is shown as a trace of its own, under its uuid."""
        kind = KINDS[kind_name]
        if kind.page:
            return self.page(f"{kind.page}/{quote(target_id, safe='')}")
        if kind.is_group:
            return self.page("/ai-observability/traces")
        return self.trace(trace_id or target_id, target_id)
