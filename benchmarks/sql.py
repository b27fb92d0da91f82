"""The four queries of PostHog's guide through `query/`, beside hand-written ClickHouse SQL with FINAL.

    python -m benchmarks.sql [RESULTS]

The goal for each is 1.5 times the hand-written query, plus 10 ms.
"""

import sys
import tempfile
import time
from pathlib import Path

from tests.sql.test_guide_queries import CATEGORIES, QUERIES, SCORE
from tests.support.client import Client
from tests.support.servers import API_KEY, serving

REPEATS = 7
FAILS = {
    "boolean": ("properties.$ai_evaluation_result = 'false'", "NOT result"),
    "numeric": (f"{SCORE} < 0.1", "score < 0.1"),
    "categorical": (
        f"NOT (notEmpty({CATEGORIES}) AND hasAll(['a', 'b'], {CATEGORIES}))",
        "NOT (notEmpty(categories) AND hasAll(['a', 'b'], categories))",
    ),
}

_RUNS = "FROM results FINAL WHERE project = 1 AND evaluation_id = '{id}' AND state = 'scored'"
_APPLIES = "ifNull(applicable, true)"
_NEWEST = "timestamp >= now() - INTERVAL 7 DAY ORDER BY timestamp DESC LIMIT 25"
_DETAILS = "SELECT target_id, trace_id, reasoning, timestamp"
BY_HAND = {
    "counts": f"""SELECT countIf(NOT {_APPLIES}), countIf({_APPLIES} AND NOT ({{fails}})),
        countIf({_APPLIES} AND ({{fails}})) {_RUNS} AND timestamp >= now() - INTERVAL 7 DAY""",
    "failures": f"{_DETAILS} {_RUNS} AND ({{fails}}) AND {_APPLIES} AND {_NEWEST}",
    "daily": f"""SELECT toDate(timestamp) AS day, count() {_RUNS} AND ({{fails}}) AND {_APPLIES}
        AND timestamp >= now() - INTERVAL 30 DAY GROUP BY day ORDER BY day""",
    "not_applicable": f"{_DETAILS} {_RUNS} AND NOT applicable AND {_NEWEST}",
}


def fill(clickhouse, count):
    """Three evaluations of the same generations over 29 days: 1% skipped, 4% N/A and about 10% failing."""
    generations = count // len(FAILS)
    for kind in FAILS:
        clickhouse.execute(f"""
            INSERT INTO results (project, evaluation_id, evaluation_name, result_type, target_type, timestamp,
                target_id, trace_id, distinct_id, state, result, score, categories, applicable, reasoning,
                properties, counted, created_at)
            WITH cityHash64(number) % 100 AS die, die >= 5 AS graded,
                number * 29 * 86400 / {generations} AS age,
                -- Nothing lies near the 7-day edge, so both queries see the same rows.
                age + 3600 * (age > 7 * 86400 - 1800) AS seconds,
                now64(6) - toIntervalMillisecond(toInt64(1000 * seconds)) AS at
            SELECT 1, '{kind}', '{kind}', '{kind}', 'generation_uuid', at,
                toString(generateUUIDv4(1)), toString(generateUUIDv4(2)), concat('user-', number % 5000),
                if(die = 0, 'skipped', 'scored'),
                if(graded AND '{kind}' = 'boolean', die >= 15, NULL),
                if(graded AND '{kind}' = 'numeric', (die - 5) / 95, NULL),
                if(graded AND '{kind}' = 'categorical', [if(die < 15, 'c', 'a')], []),
                if(die = 0, NULL, graded), concat('The reply has ', number % 900, ' words'),
                '{{"$ai_evaluation_allows_na":true}}', true, at
            FROM numbers({generations})
        """)
    while clickhouse.rows("SELECT count() FROM system.merges", tuple[int]) != [(0,)]:
        time.sleep(0.5)


def best_times(*runs):
    """The runs take turns, so that a busy moment slows all alike. They must give the same rows."""
    best, answers = [float("inf")] * len(runs), set()
    for _ in range(REPEATS):
        for index, run in enumerate(runs):
            started = time.perf_counter()
            rows = run()
            best[index] = min(best[index], 1000 * (time.perf_counter() - started))
            answers.add(repr([row[:3] for row in rows]))
    assert len(answers) == 1, answers
    return best


def compare(client, clickhouse, kind, name):
    hogql, sql = (
        queries[name].format(id=kind, fails=fails)
        for queries, fails in zip((QUERIES, BY_HAND), FAILS[kind], strict=True)
    )
    ours, theirs = best_times(lambda: client.sql(hogql), lambda: clickhouse.rows(sql, list))
    verdict = "met" if ours <= 1.5 * theirs + 10 else "MISSED"
    print(f"{kind:<13}{name:<16}{ours:>10.1f}{theirs:>12.1f}{ours / theirs:>7.2f}  {verdict}")


def main(count):
    with tempfile.TemporaryDirectory() as folder, serving(Path(folder)) as server:
        client, clickhouse = Client(server.settings.url, API_KEY), server.services.store.clickhouse
        fill(clickhouse, count)
        print(f"{count:,} results, best of {REPEATS}")
        print(f"{'output':<13}{'query':<16}{'query/ ms':>10}{'by hand ms':>12}{'ratio':>7}  goal")
        for kind in FAILS:
            for name in QUERIES:
                compare(client, clickhouse, kind, name)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10_000_000)
