"""Commands on the server's machine, with no address and no key given."""

import json
import os
import re
import shlex
import stat
import sys

import httpx2
import pytest
from mcp import Client as McpClient
from mcp import StdioServerParameters

from assay.operations.operation import all_operations
from tests.support.agent import connected
from tests.support.client import Client, eventually
from tests.support.commands import command
from tests.support.providers import Provider
from tests.support.servers import API_KEY, ServerProcess


@pytest.mark.one_machine
def test_a_server_is_found_and_its_key_goes_nowhere_else(tmp_path):
    with ServerProcess(tmp_path / "data") as server:
        greeting = server.log.read_text()
        assert API_KEY not in greeting
        link = re.search(r"http\S+sign-in\S+", greeting)[0]
        with httpx2.Client(follow_redirects=True) as browser:
            assert "sign-in" not in browser.get(link).url.path
        another = command("sign-in", "--project", "1").out.strip()
        assert httpx2.get(another, follow_redirects=True).url.path.startswith("/project/1/")

        # The greeting's first steps work as they are written.
        create, failures = (shlex.split(line)[1:] for line in re.findall(r"^ +(assay .*)", greeting, re.M))
        command(*create)
        httpx2.post(f"{server.url}/batch/", content=re.search(r"-d '(.*?)'", greeting, re.S)[1])
        eventually(lambda: command(*failures, "--json").json["count"] == 1)

        note = tmp_path / "data/local.json"
        assert stat.S_IMODE(note.stat().st_mode) == 0o600
        assert json.loads(note.read_text()).keys() == {"url", "key"}  # all that the first release can read
        with Provider() as other:
            command("projects", "show", "--url", other.origin, "--json")
            assert "authorization" not in other.listings[0].headers
            command("projects", "show", HTTP_PROXY=other.origin, http_proxy=other.origin)
            assert len(other.listings) == 1

        recovered = command("keys", "recover", "--revoke").out.strip()
        Client(server.url, API_KEY).get("", 401)
        command("keys", "revoke", "local", ASSAY_API_KEY=recovered)
        assert "revoked" in command("status", code=4).err

        revoked = json.loads(note.read_text())["key"]
        server.kill()
        # The note is still there, and something else may have taken the port.
        assert "No server is running" in command("status", "--data", server.data, code=3).err
        while_stopped = command("keys", "recover", "--name", "spare").out.strip()
        server.start()
        assert json.loads(note.read_text())["key"] != revoked
        assert command("evaluations", "list", "--json").json["results"][0]["created_by"] == "local"
        Client(server.url, while_stopped).get("")
        assert server.log.read_text().count("sign-in?token=") == 2


def test_an_agent_without_a_key_gets_every_tool_and_no_more_than_an_agents_scopes(tmp_path):
    with ServerProcess(tmp_path / "data", ASSAY_API_KEY="") as server:
        assert "phx_" not in server.log.read_text()
        arguments = ["-m", "assay", "mcp", "--data", str(server.data)]
        bridge = StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
        with connected(McpClient(bridge)) as agent:
            assert agent.tools().keys() == {each.tool for each in all_operations() if each.tool}
            hog = {"evaluation_type": "hog", "evaluation_config": {"source": "return true"}}
            assert agent.call("llma-evaluation-create", name="Mine", **hog)["created_by"] == "local-agent"
        its_key = Client(server.url, json.loads((server.data / "local-agent.json").read_text())["key"])
        its_key.post("api_keys/", {"name": "More", "scopes": ["query:read"]}, 403)
        its_key.patch("/api/organizations/@current/", {"is_ai_data_processing_approved": True}, 403)
        its_key.patch("", {"retention_days": 1}, 403)


def test_recovery_makes_no_database_where_there_is_none(tmp_path):
    assert "holds no Assay data" in command("keys", "recover", "--data", tmp_path, code=2).err
    assert list(tmp_path.iterdir()) == []
