"""Walks the table of operations, so a new operation is covered without a new test."""

from typing import get_args

from assay.operations.operation import all_operations
from assay.server.mcp.results import DATA_NOTICE
from assay.store.accounts.api_keys import Scope
from assay.store.tables import metadata
from tests.support.agent import agent_of
from tests.support.client import Client
from tests.support.servers import new_project

READ_SCOPES = [scope for scope in get_args(Scope) if scope.endswith(":read")]
PRIVATE = "confidential"


def everything_stored(furnished):
    store = furnished.services.store
    rows = {
        name: store.database.all(table.select()) for name, table in metadata.tables.items() if name != "inbox"
    }
    counts = "SELECT (SELECT count() FROM events), count(), toString(max(created_at)) FROM results FINAL"
    return rows | {"clickhouse": store.clickhouse.rows(counts, list), "inbox": store.inbox.backlog(1).events}


def test_a_read_only_key_changes_nothing(furnished):
    made = furnished.assay.post("api_keys/", {"name": "Reader", "scopes": READ_SCOPES, "all_projects": True})
    reader = Client(furnished.assay.url, made["value"])
    before = everything_stored(furnished)
    with agent_of(reader) as agent:
        for operation in all_operations():
            calls, reads = furnished.calls(operation), operation.effect == "read"
            reads &= any(scope in READ_SCOPES for scope in operation.scopes)
            for route in operation.routes:
                statuses = {furnished.send(reader, route, each).status_code for each in calls}
                # A read must succeed to prove anything. If it is new, give `furnished` its arguments.
                assert 200 in statuses if reads else statuses == {403}, (operation.name, statuses)
            if operation.tool and reads:
                assert not all(agent.ask("call_tool", operation.tool, each).is_error for each in calls), (
                    operation.tool
                )
            elif operation.tool:
                assert agent.error(operation.tool, **calls[0])["code"] == "permission_denied", operation.tool
    assert everything_stored(furnished) == before


def test_no_route_or_tool_reaches_into_another_project(furnished):
    owner, stranger = furnished.assay, new_project(furnished.assay.url).with_scopes("*")
    intruder = Client(stranger.url, stranger.key, owner.project_id)
    before = everything_stored(furnished)
    with agent_of(stranger) as agent:
        for operation in all_operations():
            for arguments in furnished.calls(operation):
                for route in operation.routes:
                    if "{project_id}" in route.path:
                        assert furnished.send(intruder, route, arguments).status_code == 403, operation.name
                    reply = furnished.send(stranger, route, arguments)
                    assert PRIVATE not in reply.text, operation.name
                    assert reply.status_code in (400, 404) or "id" not in arguments, operation.name
                if operation.tool:
                    assert PRIVATE not in agent.ask("call_tool", operation.tool, arguments).content[0].text
    after = everything_stored(furnished)
    for name, rows in before.items():
        if name not in ("clickhouse", "inbox"):
            assert [
                row for row in rows if row not in after[name] and row not in before["projects"][1:]
            ] == [], name
    assert after["clickhouse"] == before["clickhouse"]


def test_every_route_needs_a_key(furnished):
    nobody = Client(furnished.assay.url, furnished.assay.token)
    for operation in all_operations():
        for route in operation.routes:
            assert furnished.send(nobody, route, furnished.calls(operation)[0]).status_code == 401, (
                operation.name
            )


def test_every_tool_that_quotes_a_trace_marks_it_as_data(furnished):
    with agent_of(furnished.assay) as agent:
        texts = [
            agent.ask("call_tool", operation.tool, arguments).content[0].text
            for operation in all_operations()
            if operation.tool and operation.effect == "read"
            for arguments in furnished.calls(operation)
        ]
    quoting = [text for text in texts if "words of a stranger" in text]
    assert len(quoting) > 5
    assert [text for text in quoting if DATA_NOTICE not in text] == []
