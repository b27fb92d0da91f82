"""ClickHouse's HTTP interface, as far as Assay uses it, over chDB in a process of its own.

The engine and the client are real. Logins, grants and KILL QUERY are imitated here, and nothing replicates.
"""

import base64
import re
import shutil
import ssl
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from tests.support.client import eventually
from tests.support.ports import free_port, is_listening

_PASSWORDS = {"assay": "p@ss/word", "reader": "only-reads"}
_NOT_OF_A_CONNECTION = (
    "client_protocol_version",
    "insert_deduplication_token",
    "query",
    "query_id",
    "wait_end_of_query",
)
_INSERT = re.compile(rb"(INSERT INTO \S+) +FORMAT (\w+)\n")
_FORMAT = re.compile(r"\sFORMAT (\w+)\s*$")


class ClickHouseFront:
    """Can be killed and started again, on the same files and port. `certificate` holds its key too."""

    def __init__(self, certificate=None):
        self.port, self._certificate = free_port(), certificate
        address = f"{'https' if certificate else 'http'}://{{}}@127.0.0.1:{self.port}"
        self.url, self.reader_url = address.format("assay:p%40ss%2Fword"), address.format("reader:only-reads")
        self.process = None

    def start(self):
        command = [sys.executable, "-m", __name__, self._folder, str(self.port), self._certificate or ""]
        self.process = subprocess.Popen(command, cwd=Path(__file__).parents[2])
        eventually(lambda: self.process.poll() is not None or is_listening(self.port))

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self._folder = tempfile.mkdtemp(prefix="assay-clickhouse-")
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self._folder)


class _Engine:
    def __init__(self, folder):
        sys.modules["pyarrow"] = None
        import chdb

        self.error, self._engine = chdb.ChdbError, chdb.open(folder)
        self._idle, self._running = defaultdict(list), {}

    def answer(self, body, parameters, format):
        with self._connection(parameters) as connection:
            if insert := _INSERT.match(body):
                with connection.send_insert(insert[1].decode(), insert[2].decode()) as sending:
                    sending.append(body[insert.end() :])
                    sending.finish()
                return b""
            sql = body.decode()
            if sql.startswith("KILL QUERY"):
                with suppress(KeyError):
                    self._running[sql.split("'")[-2]].interrupt()
                return b""
            named = _FORMAT.search(sql)
            sql, format = (sql[: named.start()], named[1]) if named else (sql, format)
            return bytes(connection.query(sql, format).bytes())

    @contextmanager
    def _connection(self, parameters):
        settings = {name: value for name, value in parameters.items() if name not in _NOT_OF_A_CONNECTION}
        idle = self._idle[frozenset(settings.items())]
        try:
            connection = idle.pop()
        except IndexError:
            connection = self._connect(**settings)
        self._running[parameters["query_id"]] = connection
        try:
            yield connection
        finally:
            del self._running[parameters["query_id"]]
            idle.append(connection)

    def _connect(self, database="default", readonly="0", **settings):
        connection = self._engine.connect()
        for name, value in settings.items():
            connection.query(f"SET {name} = '{value}'")
        connection.query(f"USE `{database}`")
        connection.query(f"SET readonly = {readonly}")
        return connection


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        size = int(self.headers.get("Content-Length", 0))
        if len(body := self.rfile.read(size)) < size:
            return None
        parameters = dict(parse_qsl(urlsplit(self.path).query))
        user, _, password = base64.b64decode(self.headers["Authorization"][6:]).decode().partition(":")
        if _PASSWORDS.get(user) != password:
            return self._fail("Code: 516. DB::Exception: Authentication failed. (AUTHENTICATION_FAILED)")
        if user == "reader":
            parameters.setdefault("readonly", "2")
        engine, format = self.server.engine, self.headers.get("X-ClickHouse-Format", "TabSeparated")
        try:
            self._send(200, engine.answer(body, parameters, format), {})
        except engine.error as failure:
            self._fail(str(failure))

    def log_message(self, *_):
        pass

    def _fail(self, message):
        code = re.search(r"Code: (\d+)", message)
        headers = {"X-ClickHouse-Exception-Code": code[1] if code else "1002"}
        self._send(500, message.encode(errors="replace"), headers)

    def _send(self, status, body, headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), OSError):  # clients are killed on purpose
            super().handle_error(request, address)


def _serve(folder, port, certificate):
    engine = _Engine(folder)
    server = _Server(("127.0.0.1", int(port)), _Handler)
    server.engine = engine
    if certificate:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate)
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    server.serve_forever()


if __name__ == "__main__":
    _serve(*sys.argv[1:])
