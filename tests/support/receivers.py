"""A webhook's receiver and a Slack, on loopback."""

import json
import threading
import time
from collections import defaultdict
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

BOT_TOKEN = "xoxb-for-tests"


@dataclass
class Request:
    path: str
    headers: dict
    body: bytes
    at: float = field(default_factory=time.monotonic)

    @property
    def json(self):
        return json.loads(self.body)


class Receiver:
    """Keeps every request, and answers 200."""

    def __init__(self, tls=None):
        self.requests = []
        self.answers = defaultdict(list)
        """By path (for Slack's API, by channel): the status, body and headers of its next answers."""
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                sent = {name.lower(): value for name, value in self.headers.items()}
                request = Request(self.path, sent, self.rfile.read(int(sent.get("content-length", 0))))
                status, answer, headers = receiver.answer(request)
                receiver.requests.append(request)
                data = (answer if isinstance(answer, str) else json.dumps(answer)).encode()
                self.send_response(status)
                for name, value in (headers | {"Content-Length": len(data)}).items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(data)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def answer(self, request):
        scripted = self.answers[request.path]
        return scripted.pop(0) if scripted else (200, "ok", {})

    def at(self, path):
        return [request for request in self.requests if request.path == path]


class Slack(Receiver):
    """The Web API under /api/ and incoming webhooks elsewhere, with Block Kit's documented limits."""

    def __init__(self):
        super().__init__()
        self.api_url = f"{self.url}/api/"
        self.posted = defaultdict(list)
        """By channel, or by a webhook's path."""

    def answer(self, request):
        by_bot = request.path.startswith("/api/")
        if by_bot and request.headers.get("authorization") != f"Bearer {BOT_TOKEN}":
            return 200, {"ok": False, "error": "invalid_auth"}, {}
        if request.path == "/api/auth.test":
            return 200, {"ok": True, "team": "Acme"}, {}
        place = request.json["channel"] if by_bot else request.path
        if self.answers[place]:
            return self.answers[place].pop(0)
        if not within_limits(request.json):
            return (
                (200, {"ok": False, "error": "invalid_blocks"}, {}) if by_bot else (400, "invalid_blocks", {})
            )
        self.posted[place].append(request.json)
        return 200, {"ok": True, "ts": str(time.time())} if by_bot else "ok", {}


def within_limits(message):
    def fits(block):
        if block["type"] == "context":
            return 1 <= len(block["elements"]) <= 10 and all(
                0 < len(e["text"]) <= 3000 for e in block["elements"]
            )
        if block["type"] == "header":
            return block["text"]["type"] == "plain_text" and 0 < len(block["text"]["text"]) <= 150
        return block["type"] == "section" and 0 < len(block["text"]["text"]) <= 3000

    return (
        len(message["text"]) <= 40_000 and len(message["blocks"]) <= 50 and all(map(fits, message["blocks"]))
    )
