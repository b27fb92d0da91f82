"""The table of operations. Decorating a handler gives it a REST route, an MCP tool and an OpenAPI entry."""

import importlib
import inspect
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, Literal, TypeVar, get_type_hints

from pydantic import BaseModel

import assay.operations
from assay.errors import PermissionDenied
from assay.model import Model
from assay.operations.context import Context
from assay.operations.sizes import check_sizes
from assay.store.accounts.api_keys import ApiKey, Scope

Request = TypeVar("Request", bound=Model)
Reply = TypeVar("Reply", bound=BaseModel | None)

Effect = Literal["read", "write", "destroy"]
PROJECT_PREFIX = "/api/projects/{project_id}/"

_SPELLINGS = {"api": "API", "hog": "Hog", "sql": "SQL"}
_table: list["Operation[Any, Any]"] = []


@dataclass(frozen=True)
class Route:
    method: str
    path: str


@dataclass(frozen=True)
class Operation(Generic[Request, Reply]):
    handler: Callable[[Context, Request], Reply]
    routes: tuple[Route, ...]
    scopes: tuple[Scope, ...]
    """Any one of them is enough."""
    effect: Effect
    tool: str | None
    status: int
    whole_organization: bool

    @property
    def name(self) -> str:
        return self.handler.__name__

    @property
    def title(self) -> str:
        return " ".join(_SPELLINGS.get(word, word) for word in self.name.capitalize().split("_"))

    @property
    def description(self) -> str:
        return inspect.getdoc(self.handler) or ""

    @property
    def request(self) -> type[Request]:
        model: type[Request] = _hints(self.handler)["request"]
        return model

    @property
    def reply(self) -> Any:
        return _hints(self.handler)["return"]

    def allows(self, key: ApiKey) -> bool:
        return any(map(key.allows, self.scopes)) and (key.opens(None) or not self.whole_organization)

    def __call__(self, context: Context, request: Request) -> Reply:
        self._authorize(context.key)
        return self.handler(context, request)

    def call(self, context: Context, arguments: object) -> Reply:
        """For adapters: `arguments` is the user's unchecked input."""
        self._authorize(context.key)
        check_sizes(arguments)
        return self.handler(context, self.request.parse(arguments))

    def _authorize(self, key: ApiKey) -> None:
        if not any(map(key.allows, self.scopes)):
            raise PermissionDenied(f"The key {key.name!r} lacks the scope {self.scopes[0]}.")
        if not self.allows(key):
            raise PermissionDenied(f"This needs a key for all projects, and {key.name!r} opens only one.")


def operation(
    *routes: str,
    scope: Scope | tuple[Scope, ...],
    tool: str | None = None,
    effect: Effect | None = None,
    status: int = 200,
    whole_organization: bool = False,
) -> Callable[[Callable[[Context, Request], Reply]], Operation[Request, Reply]]:
    """A route reads `GET evaluations/{id}/`, and lies under the project unless its path starts with a slash.

    The handler's `request` model takes the path's parameters, the query string and the body together. Its
    docstring teaches people and models to use it. `effect` follows from the method unless it is given.
    """
    parsed = tuple(
        Route(method, path if path.startswith("/") else PROJECT_PREFIX + path)
        for method, path in map(str.split, routes)
    )
    by_method: dict[str, Effect] = {"GET": "read", "DELETE": "destroy"}
    effect = effect or by_method.get(parsed[0].method, "write")
    scopes = (scope,) if isinstance(scope, str) else scope

    def register(handler: Callable[[Context, Request], Reply]) -> Operation[Request, Reply]:
        _table.append(
            registered := Operation(handler, parsed, scopes, effect, tool, status, whole_organization)
        )
        return registered

    return register


def all_operations() -> list[Operation[Any, Any]]:
    for module in pkgutil.iter_modules(assay.operations.__path__):
        importlib.import_module(f"assay.operations.{module.name}")
    return sorted(_table, key=lambda each: each.handler.__module__)


@cache
def _hints(handler: Callable[..., object]) -> dict[str, Any]:
    return get_type_hints(handler)
