"""Stored evaluations that no longer compile, as after an upgrade that tightens the compiler."""

import json

import pytest

from assay.store.database import Database
from assay.store.tables.evaluations import evaluations
from tests.scoring.queue.test_queue import buckets
from tests.server.web.reader import EVALUATIONS, Reader, home_of
from tests.support.client import Client, eventually, generation
from tests.support.commands import commands_of
from tests.support.servers import API_KEY, serving

SOURCE = "return length(reply_text) > 0"
CONDITIONS = [
    {
        "properties": [
            {"type": "hogql", "key": "lower(properties.plan) = 'pro'"},
            {"key": "plan", "operator": "regex", "value": "^pro$"},
        ]
    }
]
BREAKS = {
    "source": ("length(", "lengthOld("),
    "expression": ("lower(", "lowerOld("),
    "regex": ("^pro$", "(pro"),
}


def rewrite(database, check, old, new):
    its_row = evaluations.c.id == check["id"]
    [row] = database.all(evaluations.select().where(its_row))
    definition = json.loads(json.dumps(row.definition).replace(old, new))
    database.change(
        evaluations.update().where(its_row).values(definition=definition, revision=row.revision + 1)
    )


def saved(assay, check):
    return assay.get(f"evaluations/{check['id']}/")


@pytest.mark.parametrize("part", BREAKS)
def test_it_pauses_alone_keeps_its_targets_and_catches_up_after_an_edit(assay, server, part):
    check, healthy = assay.hog(SOURCE, conditions=CONDITIONS), assay.hog("return true", name="Healthy")
    rewrite(server.services.store.database, check, *BREAKS[part])
    assay.send(generation(plan="pro"), generation(plan="free"))

    assert assay.settled(healthy)["coverage"]["scored"] == 2
    broken = assay.edit(check, description="Still editable")
    assert (broken["status"], broken["status_reason"]) == ("error", "invalid_definition")
    assert {"source": "lengthOld", "expression": "lowerOld", "regex": "plan"}[part] in broken[
        "status_reason_detail"
    ]
    assert assay.edit(check, enabled=True)["status"] == "error"
    assert buckets(assay, check) == ({"queued": 1, "filtered_out": 1} if part == "source" else {"queued": 2})

    mended = assay.edit(check, evaluation_config={"source": SOURCE}, conditions=CONDITIONS)
    assert mended["status"] == "active"
    assay.settled(check)
    assert buckets(assay, check) == {"scored": 1, "filtered_out": 1}


def test_mended_conditions_take_a_trace_by_any_of_its_generations(assay, server):
    check = assay.hog(
        "return true", conditions=CONDITIONS, target="trace", target_config={"window_seconds": 1}
    )
    rewrite(server.services.store.database, check, *BREAKS["expression"])
    steps = [("mixed", "free"), ("mixed", "pro"), ("free", "free"), (None, "pro")]
    assay.send(*(generation(plan=plan, properties={"$ai_trace_id": trace}) for trace, plan in steps))
    assay.edit(check, conditions=CONDITIONS)
    assay.settled(check)
    assert buckets(assay, check) == {"scored": 1, "filtered_out": 1}


@pytest.mark.parametrize("part", BREAKS)
def test_it_can_be_opened_and_switched_off_but_not_on(assay, server, part, tmp_path):
    check = assay.hog(SOURCE, conditions=CONDITIONS)
    rewrite(server.services.store.database, check, *BREAKS[part])
    assay.send(generation(plan="pro"))

    reader, run = Reader(assay), commands_of(assay)
    assert "needs an edit" in reader.open(EVALUATIONS).text
    for tab in ("", "/edit", "/backfills"):
        assert "A check" in reader.open(home_of(check) + tab).text
    assert "A check" in run("evaluations", "list").out
    run("export", tmp_path)
    assert assay.edit(check, enabled=False)["status"] == "paused"
    assert assay.settled(check)["coverage"]["scored"] == 0
    assay.edit(check, 400, enabled=True)


@pytest.mark.one_machine
def test_a_start_pauses_what_no_longer_compiles_and_resumes_what_does_again(tmp_path):
    def rewrite_while_stopped(check, old, new):
        database = Database.at(tmp_path / "assay.db")
        rewrite(database, check, old, new)
        database.close()

    with serving(tmp_path) as server:
        assay = Client(server.settings.url, API_KEY)
        breaks, mends = assay.hog(SOURCE), assay.hog(SOURCE, name="Mends")
        rewrite(server.services.store.database, mends, *BREAKS["source"])
        assay.send(generation())
    rewrite_while_stopped(breaks, *BREAKS["source"])
    rewrite_while_stopped(mends, *reversed(BREAKS["source"]))
    with serving(tmp_path) as server:
        assay = Client(server.settings.url, API_KEY)
        eventually(lambda: saved(assay, breaks)["status"] == "error")
        assert assay.settled(mends)["coverage"]["scored"] == 1
        assert saved(assay, mends)["status"] == "active"
