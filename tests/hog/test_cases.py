"""Model-written programs, with the outcomes of PostHog's VMs or, under `departure`, of our own rules."""

import json
from pathlib import Path

import pytest

from assay import hog

CASES = [json.loads(line) for line in Path(__file__).with_name("cases.jsonl").read_text("utf-8").splitlines()]


def comparable(value):
    """Numbers compare by value, but a boolean is not a number."""
    if isinstance(value, dict):
        return {key: comparable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [comparable(item) for item in value]
    return repr(value) if isinstance(value, bool) else value


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_a_program_has_an_accepted_outcome(case):
    try:
        run = hog.compile(case["source"]).run(case["globals"])
    except hog.HogError:
        if {"error": True} not in case["accept"]:
            raise
    else:
        assert comparable({"result": run.result, "stdout": run.stdout}) in comparable(case["accept"])
