"""Who is asking, and in which project."""

from dataclasses import dataclass

from assay.errors import NotAuthenticated, PermissionDenied
from assay.evaluations.evaluation import Evaluation
from assay.insights.links import Links
from assay.operations.services import Services
from assay.runtime.caller import current_caller
from assay.store.accounts.api_keys import ApiKey
from assay.store.accounts.projects import Project
from assay.store.clickhouse.driver import ClickHouse
from assay.store.store import Store


@dataclass(frozen=True)
class Context:
    services: Services
    key: ApiKey
    project: Project

    @classmethod
    def open(cls, services: Services, key: ApiKey, project_id: int | None = None) -> "Context":
        """Without `project_id`, the key's own project, or the first."""
        if project_id is not None and not key.opens(project_id):
            raise PermissionDenied(f"This key opens only project {key.project_id}.")
        accounts, current = services.store.accounts, key.project_id if project_id is None else project_id
        project = accounts.first_project() if current is None else accounts.project(current)
        current_caller().project_id = project.id  # its queries take turns with other projects'
        return cls(services, key, project)

    @property
    def store(self) -> Store:
        return self.services.store

    @property
    def clickhouse(self) -> ClickHouse:
        return self.services.store.clickhouse

    @property
    def links(self) -> Links:
        return Links(self.services.settings.url, self.project.id)

    def evaluation(self, id: str) -> Evaluation:
        return self.services.evaluations.get(self.project.id, id)

    def catch_up(self) -> None:
        """Wait briefly until the events that were accepted so far can be read."""
        self.store.inbox.catch_up(self.project.id)


def authenticate(services: Services, bearer: str | None) -> ApiKey:
    if not bearer:
        raise NotAuthenticated("Send an API key in the header `Authorization: Bearer <key>`.")
    if key := services.store.keys.by_value(bearer):
        return key
    if services.store.accounts.project_id_of(bearer):
        raise NotAuthenticated("That is the capture token, which only sends events. Use an API key.")
    raise NotAuthenticated("This API key is unknown or revoked.", code="authentication_failed")
