"""Every operation over REST and MCP, and the commands and pages, on a nearly empty server and on a full one.

python -m benchmarks.breadth [GENERATIONS]

The full one has 200 evaluations and five results for each generation, all within the default week.
"""

import json
import math
import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

from assay.operations.operation import all_operations
from benchmarks import errands
from benchmarks.harness import print_table, scratch_folder
from benchmarks.pages import fill
from tests.support.furnishing import furnish
from tests.support.providers import Provider
from tests.support.receivers import Slack
from tests.support.servers import API_KEY, serving

EVALUATIONS = 200
_COUNTING = "SELECT count() FROM events WHERE event = '$ai_evaluation'"


def grow(furnished, generations):
    """Three evaluations score every generation, and the others share two more results for each."""
    assay, services = furnished.assay, furnished.services
    clickhouse, (first, *_) = services.store.clickhouse, furnished.ids["evaluations"]
    added = [assay.hog("return true", name=f"Check {n}")["id"] for n in range(EVALUATIONS - 3)]
    busy, rest = [first, *added[:2]], added[2:]
    fill(clickhouse, [services.evaluations.get(1, id) for id in busy], generations)
    for salt in range(2):
        clickhouse.execute(f"""
            INSERT INTO results
            SELECT * REPLACE ({rest}[1 + (cityHash64(target_id) + {salt}) % {len(rest)}] AS evaluation_id)
            FROM (SELECT * FROM results WHERE evaluation_id = '{busy[1]}')
        """)
    while clickhouse.rows("SELECT count() FROM system.merges", tuple[int]) != [(0,)]:
        time.sleep(0.5)


class Stopwatch:
    """Makes calls that must succeed, and keeps the best milliseconds for each interface and name."""

    def __init__(self, furnished):
        self._furnished, self._assay = furnished, furnished.assay
        self.best = {}

    def rest(self, operation, arguments):
        with self._timing("REST", operation.name):
            reply = self._furnished.send(self._assay, operation.routes[0], arguments)
        assert reply.is_success, (operation.name, reply.text)
        return reply.text

    def mcp(self, operation, arguments):
        params = {"name": operation.tool, "arguments": arguments}
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        headers = {"Accept": "application/json, text/event-stream"}
        with self._timing("MCP", operation.tool):
            result = self._assay.http.post("/mcp", json=call, headers=headers).json()["result"]
        assert not result.get("isError"), (operation.tool, result)
        return result["content"][0]["text"]

    def command(self, arguments):
        environment = os.environ | {"ASSAY_URL": self._assay.url, "ASSAY_API_KEY": API_KEY}
        words = [word for word in arguments[:2] if str(word).isalpha()]
        with self._timing("CLI", " ".join(words)):
            ran = subprocess.run(
                [sys.executable, "-m", "assay", *arguments], env=environment, capture_output=True
            )
        assert ran.returncode in (0, 1), (arguments, ran.stderr)  # 1 is the answer no

    def page(self, name, path):
        with self._timing("page", name):
            self._assay.http.get(path).raise_for_status()

    @contextmanager
    def _timing(self, *key):
        began = time.perf_counter()
        yield
        self.best[key] = min(1000 * (time.perf_counter() - began), self.best.get(key, math.inf))


def read_everything(stopwatch, furnished):
    _, judge, numeric = furnished.ids["evaluations"]
    particular = {
        "query": {"query": {"query": _COUNTING}},
        "execute_sql": {"query": _COUNTING},
        "count_imported": {"receipts": [1]},
        "get_judge_prompt": {"id": judge},
        "get_score_distribution": {"id": numeric},
    }
    for operation in all_operations():
        if operation.effect == "read":
            arguments = furnished.calls(operation)[0] | particular.get(operation.name, {})
            if operation.routes:
                stopwatch.rest(operation, arguments)
            if operation.tool:
                stopwatch.mcp(operation, arguments)


def write_everything(stopwatch, errand, over_mcp):
    """An operation that the chosen interface lacks goes over the other."""
    operations = {operation.name: operation for operation in all_operations() if operation.effect != "read"}
    reply = None
    with suppress(StopIteration):
        while True:
            name, arguments = errand.send(reply)
            operation = operations.pop(name)
            use_mcp = operation.tool and (over_mcp or not operation.routes)
            reply = json.loads((stopwatch.mcp if use_mcp else stopwatch.rest)(operation, arguments) or "null")
    assert not operations, f"benchmarks/errands.py leaves out {list(operations)}"


def time_everything(furnished, provider, slack, folder):
    stopwatch = Stopwatch(furnished)
    for _ in range(2):
        read_everything(stopwatch, furnished)
        for name, path in errands.pages(furnished).items():
            stopwatch.page(name, path)
        for arguments in errands.commands(furnished, folder):
            stopwatch.command(arguments)
        for over_mcp in (False, True):
            write_everything(stopwatch, errands.writes(furnished, provider, slack), over_mcp)
    return stopwatch.best


def main(generations):
    with (
        scratch_folder() as folder,
        Provider() as provider,
        Slack() as slack,
        serving(folder / "data", sentiment_model="vader", slack_api_url=slack.api_url) as server,
    ):
        furnished = furnish(server, provider)
        for id in furnished.ids["evaluations"]:  # `assay export` needs names that differ
            furnished.assay.edit({"id": id}, name=id)
        empty = time_everything(furnished, provider, slack, folder)
        grow(furnished, generations)
        full = time_everything(furnished, provider, slack, folder)
    print_table(
        ["Interface", "Call", "Nearly empty, ms", f"{generations:,} generations, ms"],
        [
            (*name, f"{empty[name]:.0f}", f"{full[name]:.0f}")
            for name in sorted(full, key=full.get, reverse=True)
        ],
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2_000_000)
