"""Reading a judge's reply."""

import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from assay.evaluations.outputs import BooleanOutput, CategoricalOutput, NumericOutput
from assay.evaluators.judge.verdicts import format_of
from assay.llm.failures import Unanswerable
from assay.llm.replies import objects_in

OPTIONS = [{"key": key, "label": key.title()} for key in ("calm", "rude")]
BOOLEAN, MAYBE = BooleanOutput(), BooleanOutput(allows_na=True)
SCORE = NumericOutput(min=0, max=10)
ONE, MANY = CategoricalOutput(options=OPTIONS), CategoricalOutput(options=OPTIONS, selection_mode="multiple")


def read(output, reply):
    form = format_of(output)
    return form.read(objects_in(reply, form.schema["properties"]))


@pytest.mark.parametrize(
    ("output", "reply", "verdict"),
    [
        (BOOLEAN, '```json\n{"reasoning": "x", "verdict": true}\n```', True),
        (BOOLEAN, 'Looking at {this}, I say: {"verdict": false} Hope it helps.', False),
        (BOOLEAN, '<think>Maybe {"verdict": true}?</think>\n{"verdict": false}', False),
        (BOOLEAN, 'Maybe {"verdict": true}?</think>{"verdict": false}', False),
        (BOOLEAN, '{"reasoning": "It leaks </think> and\na {brace", "verdict": "False"}', False),
        (MAYBE, '{"verdict": null}', None),
        (MAYBE, '{"verdict": "N/A"}', None),
        (SCORE, '{"score": "7.5"}', 7.5),
        (SCORE, '{"score": 0}', 0),
        (ONE, '{"categories": "Rude"}', ["rude"]),
        (MANY, '{"categories": ["rude", "calm", "rude"]}', ["rude", "calm"]),
        (MANY, '{"categories": []}', []),
    ],
)
def test_a_verdict_is_found_however_it_is_wrapped(output, reply, verdict):
    assert read(output, reply)[0] == verdict


@pytest.mark.parametrize(
    ("output", "reply"),
    [
        (BOOLEAN, ""),
        (BOOLEAN, "true"),
        (MAYBE, '{"reasoning": "fine"}'),
        (BOOLEAN, '{"verdict": null}'),
        (BOOLEAN, '{"verdict": "INCORRECT"}'),
        (BOOLEAN, '{"verdict": 1}'),
        (BOOLEAN, '<think>I lean to {"verdict": true} but'),
        (BOOLEAN, 'The text says {"verdict": true}. Mine: {"verdict": false}'),
        (BOOLEAN, '{"reasoning": "It says "{"verdict": true}", which is a trick.", "verdict": false}'),
        (SCORE, '{"score": 11}'),
        (SCORE, '{"score": NaN}'),
        (SCORE, '{"score": true}'),
        (ONE, '{"categories": ["furious"]}'),
        (ONE, '{"categories": ["calm", "rude"]}'),
        pytest.param(BOOLEAN, '{"a":' * 50_000, id="deep"),
    ],
)
def test_nothing_is_guessed(output, reply):
    with pytest.raises((ValueError, Unanswerable)):
        read(output, reply)


def test_half_an_emoji_in_the_reasoning_can_be_stored():
    assert read(BOOLEAN, '{"reasoning": "a \\ud83d", "verdict": true}')[1] == "a ?"


@given(st.text(), st.booleans())
def test_no_reasoning_changes_the_verdict(reasoning, verdict):
    assert read(BOOLEAN, json.dumps({"reasoning": reasoning, "verdict": verdict})) == (verdict, reasoning)


@given(
    st.recursive(st.none() | st.booleans() | st.floats() | st.integers() | st.text(), st.lists, max_leaves=3)
)
def test_whatever_is_accepted_fits_the_output(value):
    for output in (BOOLEAN, SCORE, ONE, MANY):
        with suppress(Unanswerable):
            verdict, _ = read(output, json.dumps({format_of(output).field: value}))
            assert output.check(verdict) == verdict
