"""The limits lie below all routes, so most of these tests use a small application."""

import asyncio
import json
import socket
import threading
import time
from contextlib import ExitStack
from functools import partial

import pytest
import uvicorn
from starlette.applications import Starlette
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from assay.server.connections import MAX_HEAD_BYTES, WatchedConnection
from tests.support.client import eventually
from tests.support.servers import API_KEY, PROJECT_TOKEN, serving

PATIENCE = 0.3
LARGE = 32 << 20


async def count_bytes(request):
    await asyncio.sleep(float(request.query_params.get("before", 0)))
    size = len(await request.body())
    await asyncio.sleep(float(request.query_params.get("after", 0)))
    return Response(f"{size} bytes")


async def large(request):
    return Response(bytes(LARGE))


async def streamed(request):
    return StreamingResponse(bytes(LARGE // 32) for _ in range(32))


@pytest.fixture(scope="module")
def small_server():
    routes = [Route("/", count_bytes, methods=["POST"]), Route("/large", large), Route("/streamed", streamed)]
    connection = partial(WatchedConnection, patience=PATIENCE)
    config = uvicorn.Config(
        Starlette(routes=routes), http=connection, log_config=None, timeout_keep_alive=600
    )
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listening:
        thread = threading.Thread(target=server.run, args=([listening],), daemon=True)
        thread.start()
        eventually(lambda: server.started)
        yield server, listening.getsockname()
        server.should_exit = True
        thread.join()


@pytest.fixture
def client(small_server):
    with socket.create_connection(small_server[1], timeout=30) as connection:
        yield connection


def head(target, size=0, *headers):
    return "\r\n".join(
        [f"{target} HTTP/1.1", "Host: x", f"Content-Length: {size}", *headers, "", ""]
    ).encode()


def until_closed(connection):
    return b"".join(iter(partial(connection.recv, 1 << 20), b""))


def test_a_stalled_request_is_ended_on_every_kind_of_route(tmp_path):
    key, token = f"Authorization: Bearer {API_KEY}", f"Authorization: Bearer {PROJECT_TOKEN}"
    accept = "Accept: application/json, text/event-stream"
    halves = [
        b"GET /healthz HTTP/1.1\r\nHos",
        head("POST /batch/", 100) + b"{",
        head("POST /v1/traces", 100, token) + b"\n",
        head("POST /api/projects/1/evaluations/", 100, key) + b"{",
        head("POST /mcp", 100, key, accept, "Content-Type: application/json") + b"{",
        head("POST /sign-in", 100, "Content-Type: application/x-www-form-urlencoded") + b"k",
    ]
    with serving(tmp_path, client_timeout_seconds=PATIENCE) as server, ExitStack() as stack:
        address = ("127.0.0.1", server.settings.port)
        clients = [stack.enter_context(socket.create_connection(address, timeout=30)) for _ in halves]
        for client, half in zip(clients, halves, strict=True):
            client.sendall(half)
        for client, half in zip(clients, halves, strict=True):
            reply_head, _, body = until_closed(client).partition(b"\r\n\r\n")
            assert reply_head.startswith(b"HTTP/1.1 408"), half
            assert json.loads(body)["code"] == "request_timeout"


def test_a_connection_that_asks_nothing_is_closed_without_an_answer(client):
    assert until_closed(client) == b""


def test_a_dripping_body_is_ended(client):
    client.sendall(head("POST /", 10_000))
    with pytest.raises(ConnectionError):
        for _ in range(1000):
            client.sendall(b"x")
            time.sleep(PATIENCE / 10)


def test_a_connection_is_closed_when_the_body_of_an_answered_request_ends_late(client):
    client.sendall(head("POST /nowhere", 1))
    assert client.recv(1000).startswith(b"HTTP/1.1 404")
    client.sendall(b"x")
    assert b"408" not in until_closed(client)


def test_a_slow_upload_of_the_largest_body_gets_through(client):
    client.sendall(head("POST /", 64 << 20, "Connection: close"))
    for _ in range(64):
        client.sendall(bytes(1 << 20))
        time.sleep(PATIENCE / 20)
    assert until_closed(client).endswith(b"67108864 bytes")


def test_neither_a_slow_server_nor_a_pause_between_requests_counts_against_the_client(client):
    wait = 2.1 * PATIENCE
    client.sendall(head(f"POST /?before={wait}&after={wait}", 1 << 20) + bytes(1 << 20))
    assert client.recv(1000).startswith(b"HTTP/1.1 200")
    time.sleep(wait)
    client.sendall(head("POST /", 1, "Connection: close") + b"x")
    assert until_closed(client).endswith(b"\r\n1 bytes")


@pytest.mark.parametrize(
    ("path", "after"), [("/large", "close"), ("/large", "keep-alive"), ("/streamed", "close")]
)
def test_a_client_that_never_reads_its_reply_is_cut_off(small_server, client, path, after):
    client.sendall(head(f"GET {path}", 0, f"Connection: {after}"))
    assert client.recv(12) == b"HTTP/1.1 200"
    eventually(lambda: not small_server[0].server_state.connections, 20)
    assert len(until_closed(client)) < LARGE


@pytest.mark.parametrize("path", ["/large", "/streamed"])
def test_a_slow_reader_gets_its_whole_reply(client, path):
    client.sendall(head(f"GET {path}", 0, "Connection: close"))
    size, reply = 0, client.makefile("rb")
    with reply:
        while piece := reply.read(1 << 20):
            size += len(piece)
            time.sleep(PATIENCE / 12)
    assert size > LARGE


def test_endless_headers_are_refused(client):
    client.sendall(b"GET / HTTP/1.1\r\nCookie: ".ljust(MAX_HEAD_BYTES + 1, b"x"))
    assert until_closed(client).startswith(b"HTTP/1.1 431")
