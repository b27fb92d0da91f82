"""The stylesheet and scripts. An address holds a digest of its file, so browsers keep each for good."""

import gzip
import hashlib
import mimetypes
import re
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response

from assay.errors import NotFound

_FOLDER = Path(__file__).with_name("static")
_STYLESHEET = "assay.css"


@dataclass
class _Asset:
    content: bytes

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.content).hexdigest()[:12]

    @cached_property
    def compressed(self) -> bytes:
        return gzip.compress(self.content, 6)


def asset_url(name: str) -> str:
    return f"/static/{_asset(name).digest}/{name}"


@cache
def plotly_style_ids() -> list[str]:
    """plotly adds a style element for each of these that a page lacks, which our policy would refuse."""
    for_maps = re.findall(rb'getElementById\("([0-9a-f]{64})"\)', _asset("plotly.js").content)
    return ["plotly.js-style-global", *map(bytes.decode, for_maps)]


def serve_asset(request: Request) -> Response:
    name = request.path_params["name"]
    asset = _asset(name)
    # During an upgrade, one server may be asked for another's version of a file.
    current = request.path_params["digest"] == asset.digest
    headers = {
        "Cache-Control": "public, max-age=31536000, immutable" if current else "no-store",
        "Vary": "Accept-Encoding",
        "X-Content-Type-Options": "nosniff",
    }
    media_type = "text/javascript" if name.endswith(".js") else mimetypes.guess_type(name)[0]
    if "gzip" not in request.headers.get("accept-encoding", ""):
        return Response(asset.content, headers=headers, media_type=media_type)
    return Response(asset.compressed, headers=headers | {"Content-Encoding": "gzip"}, media_type=media_type)


@cache
def _asset(name: str) -> _Asset:
    if not (files := _sources().get(name)):
        raise NotFound("There is no such file.")
    return _Asset(b"\n".join(file.read_bytes() for file in files))


@cache
def _sources() -> dict[str, list[Path]]:
    """The stylesheet is written in parts and served as one."""
    plotly = find_spec("plotly")
    assert plotly and plotly.origin
    return {file.name: [file] for file in _FOLDER.glob("*.*")} | {
        _STYLESHEET: sorted(_FOLDER.glob("styles/*.css")),
        "plotly.js": [Path(plotly.origin).with_name("package_data") / "plotly.min.js"],
    }
