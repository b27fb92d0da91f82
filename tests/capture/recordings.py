"""Requests that real clients sent, each with what its conversation held."""

import base64
import io
import json
from dataclasses import dataclass
from pathlib import Path

from assay.capture.encoding import unpacked_pieces
from assay.events.exchange import Exchange

FOLDER = Path(__file__).parent / "wire"
NAMES = sorted(path.stem for path in FOLDER.glob("*.json"))
TOKEN = "phc_example_project_key"
RECEIVED_AT = 1_798_891_200_000_000  # 2027-01-02T12:00:00Z, after the last recording

_PER_CONNECTION = ("host", "connection", "content-length", "transfer-encoding")


def decompress(body, encoding):
    return b"".join(unpacked_pieces(io.BytesIO(body), encoding))


@dataclass
class Recording:
    path: str
    headers: dict
    body: bytes
    expect: dict

    @property
    def stored_count(self):
        noise = self.expect.get("non_ai_spans", 0) + self.expect.get("duplicate_spans", 0)
        return self.expect["event_count"] - noise

    @property
    def generations(self):
        return [
            {**each, "last_user_text": each["last_user_text"] or "", "output_text": each["output_text"] or ""}
            for each in self.expect["generations"]
        ]


def load(name, companion=False):
    request = json.loads((FOLDER / f"{name}.json").read_text(encoding="utf-8"))
    request = request["companion"] if companion else request
    headers = {key.lower(): value for key, value in request["headers"].items()}
    headers = {key: value for key, value in headers.items() if key not in _PER_CONNECTION}
    return Recording(request["path"], headers, base64.b64decode(request["body_base64"]), request["expect"])


def as_expected(properties):
    """A generation in the form of `Recording.generations`."""
    exchange = Exchange(properties)
    return {
        "model": properties.get("$ai_model"),
        "last_user_text": exchange.user_text,
        "output_text": exchange.reply_text,
        "tool_calls": [call.name for call in exchange.tool_calls],
        "is_error": properties.get("$ai_is_error", False),
    }
