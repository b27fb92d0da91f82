"""Commands name their routes in plain strings, which no type checker follows when a route is renamed."""

import ast
import re
from pathlib import Path

from assay import cli
from assay.server.web.sessions import link_routes

_PATH = re.compile(r"[\w@{}/.-]*[a-z]{2}[\w@{}/.-]*/")
_PARAMETER = re.compile(r"\{\w*\}|@current")


def written_paths():
    """Each string in the commands that looks like a path or like its end, with `{}` for what is filled in."""
    for file in Path(cli.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.JoinedStr):
                text = "".join(part.value if isinstance(part, ast.Constant) else "{}" for part in node.values)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                text = node.value
            else:
                continue
            if _PATH.fullmatch(text):
                yield text


def is_part_of(written, route):
    # A `{}` stands for an id, or for a path that was put together elsewhere.
    pieces = _PARAMETER.split(written.removeprefix("{}").lstrip("/"))
    return re.search("/" + ".+".join(map(re.escape, pieces)), _PARAMETER.sub("{}", route)) is not None


def test_every_path_that_a_command_writes_is_served(server, assay):
    routes = list(assay.get("/api/openapi.json")["paths"])  # the operations, and the few fixed routes
    routes += [route.path for route in link_routes(server.services)]
    written = set(written_paths())
    assert {"evaluations/", "backfills/estimate/", "evaluations/{}/"} <= written
    assert [path for path in written if not any(is_part_of(path, route) for route in routes)] == []
