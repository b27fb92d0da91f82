PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo run test lint bench

demo: .venv/installed
	$(BIN)/assay demo

run: .venv/installed
	$(BIN)/assay serve

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses 2
	$(BIN)/pytest --numprocesses 2 --cluster tests/store/test_store.py tests/store/test_formats.py tests/ingest \
		tests/scoring tests/erasure tests/llm/test_caps.py tests/reports/test_triggers.py tests/reports/test_alerts.py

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
