"""ClickHouse's tables. Each entry of `MIGRATIONS` takes the stored data one format version further."""

import re

_EVENTS = """
CREATE TABLE IF NOT EXISTS events (
    project UInt32,
    event LowCardinality(String),
    timestamp DateTime64(6, 'UTC') CODEC(Delta, ZSTD(1)),
    uuid UUID,
    distinct_id String CODEC(ZSTD(1)),
    received_at DateTime64(6, 'UTC') CODEC(Delta, ZSTD(1)),
    origin LowCardinality(String),

    -- Copies of the properties that most queries read. Text is '' where the property is missing.
    trace_id String CODEC(ZSTD(1)),
    session_id String CODEC(ZSTD(1)),
    model LowCardinality(String),
    provider LowCardinality(String),
    latency Nullable(Float64) CODEC(ZSTD(1)),
    total_cost_usd Nullable(Float64) CODEC(ZSTD(1)),
    input_tokens Nullable(Float64) CODEC(ZSTD(1)),
    output_tokens Nullable(Float64) CODEC(ZSTD(1)),
    is_error Bool,

    -- A JSON object of all properties but the six large ones, which follow as JSON text, or ''.
    properties String CODEC(ZSTD(1)),
    input String CODEC(ZSTD(1)),
    output String CODEC(ZSTD(1)),
    output_choices String CODEC(ZSTD(1)),
    input_state String CODEC(ZSTD(1)),
    output_state String CODEC(ZSTD(1)),
    tools String CODEC(ZSTD(1)),

    -- What live scoring decided, as evaluation numbers. An evaluation in none did not attempt the event.
    selected_by Array(UInt32) CODEC(ZSTD(1)),
    sampled_out_by Array(UInt32) CODEC(ZSTD(1)),
    filtered_out_by Array(UInt32) CODEC(ZSTD(1)),

    INDEX by_uuid uuid TYPE bloom_filter(0.001),
    INDEX by_trace trace_id TYPE bloom_filter(0.001),
    INDEX by_session session_id TYPE bloom_filter(0.001)
)
ENGINE = ReplacingMergeTree
PARTITION BY toYYYYMM(timestamp)
ORDER BY (project, event, timestamp, uuid)
-- Every merge compresses the text again, so many parts are merged at a time, and seldom.
SETTINGS merge_selector_base = 32, index_granularity = 256, min_bytes_for_wide_part = 134217728, {durable}
"""

_RESULT_COLUMNS = """
    project UInt32,
    evaluation_id LowCardinality(String),
    evaluation_name LowCardinality(String),
    evaluation_version UInt32,
    runtime LowCardinality(String),      -- hog, llm_judge, sentiment
    result_type LowCardinality(String),  -- boolean, numeric, categorical, sentiment
    target_type LowCardinality(String),  -- generation_uuid, trace_id, session_id

    timestamp DateTime64(6, 'UTC') CODEC(Delta, ZSTD(1)),  -- the target's
    target_id String CODEC(ZSTD(1)),
    trace_id String CODEC(ZSTD(1)),
    session_id String CODEC(ZSTD(1)),
    distinct_id String CODEC(ZSTD(1)),

    -- Only scored and skipped rows are results. The others close queued work that was called off.
    state Enum8('not_attempted' = 0, 'filtered_out' = 1, 'sampled_out' = 2, 'skipped' = 3, 'scored' = 4),
    result Nullable(Bool),
    score Nullable(Float64) CODEC(ZSTD(1)),  -- a numeric result, or the sentiment's confidence
    categories Array(LowCardinality(String)),
    sentiment LowCardinality(String),
    applicable Nullable(Bool),
    skip_reason LowCardinality(String),
    reasoning String CODEC(ZSTD(1)),
    cost_usd Nullable(Float64) CODEC(ZSTD(1)),
    properties String CODEC(ZSTD(1)),  -- a JSON object of the properties that have no column

    trigger LowCardinality(String),  -- live, manual, backfill
    backfill_id LowCardinality(String),
    sampling_rate Float64 CODEC(ZSTD(1)),  -- per cent
    -- What live scoring decided for the target, so that coverage needs no join.
    live_decision Enum8('not_attempted' = 0, 'filtered_out' = 1, 'sampled_out' = 2, 'selected' = 3),
    counted Bool,  -- live scoring or a backfill selected the target; rates count only these
    created_at DateTime64(6, 'UTC') CODEC(Delta, ZSTD(1)),
    first_scored_at DateTime64(6, 'UTC') CODEC(Delta, ZSTD(1)),

    -- The newest row wins, but a skip never replaces a verdict.
    precedence UInt64 MATERIALIZED
        bitShiftLeft(toUInt64(toInt8(state)), 60) + toUInt64(toUnixTimestamp64Micro(created_at))
        CODEC(Delta, ZSTD(1)),
    uuid UUID ALIAS toUUID(UUIDNumToString(MD5(concat(evaluation_id, '/', target_id))))
"""

_RESULTS = f"""
CREATE TABLE IF NOT EXISTS results (
    {_RESULT_COLUMNS},
    INDEX by_target target_id TYPE bloom_filter(0.01),
    INDEX by_trace trace_id TYPE bloom_filter(0.01),
    INDEX by_first_scored first_scored_at TYPE minmax
)
ENGINE = ReplacingMergeTree(precedence)
PARTITION BY toYYYYMM(timestamp)
ORDER BY (project, evaluation_id, timestamp, target_id)
SETTINGS min_bytes_for_wide_part = 134217728, {{durable}}
"""

# Every result of a target that was scored more than once. All but the highest precedence are superseded.
_RESULT_HISTORY = f"""
CREATE TABLE IF NOT EXISTS result_history ({_RESULT_COLUMNS})
ENGINE = ReplacingMergeTree
PARTITION BY toYYYYMM(timestamp)
ORDER BY (project, evaluation_id, timestamp, target_id, precedence)
SETTINGS {{durable}}
"""

# The inbox row is deleted once an insert returns, and chDB drops merged parts at once, so both need fsync.
_DURABLE = "fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1"

# The id that pairs these tables with one relational database.
_INSTALLATION = """
CREATE TABLE IF NOT EXISTS installation (id String) ENGINE = MergeTree ORDER BY id SETTINGS {durable}
"""

# Narrows the search for a uuid that was resent. Older parts gain it as they merge, so nothing is rewritten.
_BY_ARRIVAL = "ALTER TABLE events ADD INDEX IF NOT EXISTS by_arrival received_at TYPE minmax GRANULARITY 16"

FORMAT_VERSIONS = (
    "CREATE TABLE IF NOT EXISTS format_versions (version UInt32) ENGINE = MergeTree ORDER BY version"
)

MIGRATIONS: list[list[str]] = [
    [table.format(durable=_DURABLE) for table in (_EVENTS, _RESULTS, _RESULT_HISTORY, _INSTALLATION)],
    [_BY_ARRIVAL],
]

DATA_TABLES = ("events", "results", "result_history")


def replicated(statement: str, cluster: str) -> str:
    """A statement of `MIGRATIONS` for every replica of a cluster, whose name is given as SQL."""

    def engine(found: re.Match[str]) -> str:
        arguments = ["'/clickhouse/tables/{database}/{table}'", "'{replica}'", found[2]]
        return f"ENGINE = Replicated{found[1]}({', '.join(filter(None, arguments))})"

    statement = re.sub(r"ENGINE = (\w*MergeTree)(?:\((\w+)\))?", engine, statement)
    table = r"^\s*(?:CREATE|ALTER|DROP) TABLE (?:IF (?:NOT )?EXISTS )?\w+"
    return re.sub(table, lambda found: f"{found[0]} ON CLUSTER {cluster}", statement)
