"""A filter means the same in Python, where it picks events to score, as in SQL."""

from datetime import UTC, datetime
from uuid import uuid4
from zoneinfo import ZoneInfo

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from assay.evaluations.filters import Filter
from assay.evaluations.operators import OPERATORS
from assay.sql.run import events_condition
from assay.store.clickhouse.events import read_events
from tests.support.client import generation
from tests.support.servers import new_project

ZONE = ZoneInfo("America/New_York")
KEY = "a.b 'c'"
TEXTS = [
    *(
        "",
        " ",
        "a",
        "A",
        "abc",
        "xABCx",
        "é",
        "É",
        "straße",
        "50%",
        "a_c",
        "a\nb",
        "it's",
        'q"q',
        "\\",
        "a/b",
    ),
    *(
        "5",
        "5.0",
        "007",
        " 5",
        "+5",
        ".5",
        "1e3",
        "1_0",
        "0x10",
        "５",
        "-",
        "inf",
        "nan",
        "true",
        "null",
        "[1]",
    ),
]
DATES = [
    *("2026-03-01", "2026-03-01T00:00:00", "2026-03-01 05:00:00Z", "2026-03-01T06:00:00+01:00"),
    *(
        "2026-03-01T05:00:00.000001Z",
        "2026-02-28T23:59",
        "2030-01-01",
        "2026-02-30",
        "03/01/2026",
        "20260301",
    ),
]
NUMBERS = [0, 1, 5, 5.0, -2, 0.1, 0.5, 1000, 1e-7, 1e21, 1772341200, 2**53 + 1]
VERSIONS = ["1.2.3", "v1.10.0", "1.2", "0.2.9-beta.1", "0.0.3+7", "01.02.03", "1.2.3.4", "1.2.3\n", "1.x"]
SCALARS = [*TEXTS, *DATES, *VERSIONS, *NUMBERS, True, False]
STORED = [*SCALARS, None, [], [1], ["a", "é"], [5.0], {"a": "b/c"}]
WELL_TYPED = {
    "$ai_model": ["gpt-4o", "5", None],
    "$ai_latency": [0.5, 5, 0],
    "$ai_is_error": [True, False, None],
}

scalars = st.sampled_from(SCALARS)
patterns = st.sampled_from(["^a", "c$", "a.b", r"\d+", "(?i)abc", "^$", "é", '"', "^5$", "T05"])
OPERANDS = {
    "regex": patterns,
    "between": st.lists(st.sampled_from(NUMBERS), min_size=2, max_size=2).map(sorted),
    "semver": st.sampled_from([*VERSIONS[:6], "5", "0", "1.*"]),
    "date": st.sampled_from([*DATES[:7], "-7d"]),
}
FIELDS = [
    *[("event", key) for key in (*[KEY] * 7, *WELL_TYPED)],
    *[("event_metadata", key) for key in ("event", "uuid", "distinct_id", "timestamp")],
]


@pytest.fixture(scope="module")
def stored(server):
    client, clickhouse = new_project(server.settings.url), server.services.store.clickhouse
    events = [generation(properties={KEY: value}) for value in STORED]
    for number, event in enumerate(events):
        event["properties"] |= {key: values[number % 3] for key, values in WELL_TYPED.items()}
    client.send(*events, generation(at=datetime(2026, 3, 1, 5, tzinfo=UTC)) | {"uuid": str(uuid4())})
    return client.project_id, [each.event for each in read_events(clickhouse, client.project_id, "1")]


@pytest.mark.parametrize("operator", OPERATORS)
@settings(max_examples=6, phases=[Phase.generate])  # shrinking would take thousands of queries
@given(data=st.data())
def test_python_and_sql_pick_the_same_events(server, stored, operator, data):
    project_id, events = stored
    one = next((strategy for word, strategy in OPERANDS.items() if word in operator), scalars)
    values = one if "between" in operator else one | st.lists(one, max_size=3)
    drawn = data.draw(st.lists(st.tuples(st.sampled_from(FIELDS), values), min_size=5, max_size=5))
    filters = [Filter(type=type, key=key, operator=operator, value=value) for (type, key), value in drawn]
    conditions = ", ".join(f"toBool({events_condition([each], ZONE)})" for each in filters)
    sql = f"SELECT uuid, [{conditions}] FROM events WHERE project = {project_id}"
    in_sql = dict(server.services.store.clickhouse.rows(sql, tuple[str, list[bool]]))
    assert len(in_sql) == len(STORED) + 1
    for position, each in enumerate(filters):
        matches = each.matcher(ZONE)
        differing = [event for event in events if matches(event) != in_sql[event.uuid][position]]
        assert not [event.properties.get(each.key) for event in differing], each.hogql(ZONE)
