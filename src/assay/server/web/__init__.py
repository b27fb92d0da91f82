"""The pages."""

from starlette.routing import BaseRoute

from assay.operations.services import Services


def web_routes(services: Services) -> list[BaseRoute]:
    return []
