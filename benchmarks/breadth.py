"""Every reading operation, and the usual commands and pages, on a nearly empty server and on a full one.

python -m benchmarks.breadth [GENERATIONS]

The full one has 200 evaluations and five results for each generation, all within the default week.
"""

import os
import subprocess
import sys
import time

from assay.operations.operation import all_operations
from benchmarks.harness import print_table, scratch_folder
from benchmarks.pages import fill
from tests.support.furnishing import furnish
from tests.support.providers import Provider
from tests.support.servers import API_KEY, serving

EVALUATIONS = 200
COUNTING = "SELECT count() FROM events WHERE event = '$ai_evaluation'"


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


def calls(furnished):
    """By interface and name, a function that makes the call and says whether it succeeded."""
    assay, id = furnished.assay, furnished.ids["evaluations"][0]
    for operation in all_operations():
        try:
            arguments = furnished.calls(operation)[0] if operation.effect == "read" else None
        except KeyError:
            continue
        if arguments is None:
            continue
        if "query" in arguments:
            arguments["query"] = {"query": COUNTING} if operation.routes else COUNTING
        for route in operation.routes[:1]:
            yield (
                ("REST", operation.name),
                lambda r=route, a=arguments: furnished.send(assay, r, a).is_success,
            )
        if operation.tool:
            yield ("MCP", operation.tool), lambda tool=operation.tool, a=arguments: _call_tool(assay, tool, a)
    for command in (["status"], ["evaluations", "list"], ["evaluations", "summary", id], ["trace"]):
        yield ("CLI", " ".join(command[:2])), lambda command=command: _run_command(assay, command)
    for page in ("", f"/{id}", f"/{id}/results?outcome=fail", f"/{id}/edit"):
        path = f"/ai-evals/evaluations{page}"
        yield ("page", path.replace(id, "{id}")), lambda path=path: assay.http.get(path).is_success
    yield ("page", "traces"), lambda: assay.http.get("/ai-observability/traces").is_success


def _call_tool(assay, name, arguments):
    call = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {"name": name, "arguments": arguments},
    }
    reply = assay.http.post("/mcp", json=call, headers={"Accept": "application/json, text/event-stream"})
    return not reply.json()["result"].get("isError")


def _run_command(assay, command):
    environment = os.environ | {"ASSAY_URL": assay.url, "ASSAY_API_KEY": API_KEY}
    arguments = [sys.executable, "-m", "assay", *command]
    return subprocess.run(arguments, env=environment, capture_output=True).returncode == 0


def milliseconds(call):
    """The better of two, or None if the call is refused."""
    timings = []
    for _ in range(2):
        began = time.perf_counter()
        if not call():
            return None
        timings.append(1000 * (time.perf_counter() - began))
    return min(timings)


def main(generations):
    with (
        scratch_folder() as folder,
        serving(folder, sentiment_model="vader") as server,
        Provider() as provider,
    ):
        furnished = furnish(server, provider)
        empty = {name: took for name, call in calls(furnished) if (took := milliseconds(call))}
        grow(furnished, generations)
        full = {name: milliseconds(call) or float("inf") for name, call in calls(furnished) if name in empty}
    print_table(
        ["Interface", "Call", "Nearly empty, ms", f"{generations:,} generations, ms"],
        [
            (*name, f"{empty[name]:.0f}", f"{full[name]:.0f}")
            for name in sorted(full, key=full.get, reverse=True)
        ],
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2_000_000)
