"""The official MCP client, for tests that are not async."""

import json
from contextlib import asynccontextmanager, contextmanager
from functools import partial

import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


class Agent:
    def __init__(self, portal, client):
        self._portal, self.client = portal, client

    def ask(self, method, *arguments):
        return self._portal.call(partial(getattr(self.client, method), *arguments))

    def tools(self):
        return {tool.name: tool for tool in self.ask("list_tools").tools}

    def text(self, tool, arguments=None, *, is_error=False):
        result = self.ask("call_tool", tool, arguments or {})
        [block] = result.content
        assert result.is_error == is_error, block.text
        return block.text

    def call(self, tool, **arguments):
        return json.loads(self.text(tool, arguments))

    def error(self, tool, **arguments):
        return json.loads(self.text(tool, arguments, is_error=True))

    def sql(self, query):
        """The rows, each by its columns' names."""
        header, *lines = self.text("execute-sql", {"query": query}).split("\n")
        rows = [line.split("|") for line in lines if not line.startswith("(Text from traces")]
        return [dict(zip(header.split("|"), row, strict=True)) for row in rows]


@contextmanager
def connected(client):
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(client) as opened:
        yield Agent(portal, opened)


def agent_of(assay, mode="auto", headers=None):
    """Connected to the project of this REST client, with its key."""

    @asynccontextmanager
    async def client():
        bearer = {"Authorization": f"Bearer {assay.key}"}
        async with httpx2.AsyncClient(headers=bearer | (headers or {}), timeout=60) as http:
            transport = streamable_http_client(
                f"{assay.url}/mcp?project_id={assay.project_id}", http_client=http
            )
            async with Client(transport, mode=mode) as opened:
                yield opened

    return connected(client())
