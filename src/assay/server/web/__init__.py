"""The pages: thin adapters over `operations`, drawn on the server."""

import importlib
import pkgutil

from starlette.routing import BaseRoute, Route

from assay.operations.services import Services
from assay.server.web import pages
from assay.server.web.assets import serve_asset
from assay.server.web.routing import page_routes
from assay.server.web.sessions import link_routes, sign_in_link

__all__ = ["sign_in_link", "web_routes"]


def web_routes(services: Services) -> list[BaseRoute]:
    for module in pkgutil.iter_modules(pages.__path__):
        importlib.import_module(f"{pages.__name__}.{module.name}")
    return [Route("/static/{digest}/{name}", serve_asset), *link_routes(services), *page_routes(services)]
