"""The pages."""

from starlette.routing import BaseRoute

from assay.operations.services import Services
from assay.server.web.sessions import sign_in_link

__all__ = ["sign_in_link", "web_routes"]


def web_routes(services: Services) -> list[BaseRoute]:
    return []
