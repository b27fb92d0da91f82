PYTHON ?= python3
BIN := .venv/bin
# Tests wait half of their time, so three run at once. One that runs out takes some from the others.
PYTEST := $(BIN)/pytest --numprocesses 3 --dist worksteal

# The languages and decoders, and one way through each layer on the shared server.
QUICK_TESTS := tests/test_imports.py tests/syntax tests/hog/test_cases.py tests/hog/test_language.py \
	tests/hogql/test_known_answers.py tests/events tests/capture/test_posthog.py tests/capture/test_otlp.py \
	tests/evaluations tests/results tests/evaluators/test_verdicts.py tests/ingest/test_live.py \
	tests/scoring/backfill/test_backfill.py tests/insights/test_summary.py tests/operations/test_evaluations.py \
	tests/server/web/test_access.py tests/cli/test_paths.py

# Those that run a second time on PostgreSQL and a ClickHouse server: locks, leases, upgrades and deletions.
CLUSTER_TESTS := tests/store/test_store.py tests/store/test_killed.py tests/ingest \
	tests/scoring tests/erasure tests/llm/test_caps.py tests/reports/test_triggers.py tests/reports/test_alerts.py \
	--ignore tests/ingest/test_posthog_sdk.py --ignore tests/scoring/queue/test_backlog.py \
	--ignore tests/scoring/backfill/test_judges.py

.PHONY: demo run quick test lint bench

demo: .venv/installed
	$(BIN)/assay demo

run: .venv/installed
	$(BIN)/assay serve

quick: .venv/installed-dev
	$(PYTEST) $(QUICK_TESTS)

test: .venv/installed-dev
	$(PYTEST)
	$(PYTEST) --cluster $(CLUSTER_TESTS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[cluster,dev]'
	touch $@ .venv/installed
