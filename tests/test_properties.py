"""What holds from any question to its answer. The reader's and the forms' own are beside their other tests."""

import json
import random
from functools import cache
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fhirqa import Dataset, Engine
from fhirqa.errors import UsageError
from fhirqa.qa.execution.time_spans import find_timeframes
from fhirqa.records.demo import DEMO_NOW, demo_resources

CASES = Path(__file__).parent / "cases"
ENGINE = Engine()
PIECES = """
in|since|before|after|between|and|from|to|on|the last|past|first|ago|overnight|this|during her last stay|day|
hours|years|March|Feb 30|2020|0|0000|9999|99999999999|1e999|1.5|-3|1/2|31/12/99|2020-13-45|12:61|above|<|≥|mg|%|mmol/L|
hasn't|x-ray|X rays|b.i.d.|male or female|pt|patient 7|İ|ß|ﬁ|é|e\u0301|²|½|٣|😀|\u00a0|\x00|\udcff|'|"|(|,|?"""
pieces = st.sampled_from(PIECES.replace("\n", "").split("|")) | st.characters()
phrases = st.lists(st.tuples(pieces, st.sampled_from([" ", " ", " ", ""])).map("".join), max_size=8).map("".join)
STARTS = "What was her highest A1c", "How many visits", "Is she on metformin", "Was her weight", "When was"


@settings(max_examples=1000, deadline=None, derandomize=True)
@given(phrases)
def test_times_lie_in_the_question_in_order(question):
    spans = find_timeframes(question)
    assert all(0 <= start < end <= len(question) for start, end in spans)
    assert all(one[1] <= following[0] for one, following in pairwise(spans))


@cache
def demo_chart():
    return Dataset.from_resources(demo_resources()).chart("demo-1")


@settings(max_examples=250, deadline=None, derandomize=True)
@given(st.sampled_from(STARTS), phrases)
def test_any_times_numbers_and_characters_get_an_answer(start, rest):
    question = f"{start} {rest}"
    try:
        answer = ENGINE.ask(question, demo_chart(), DEMO_NOW)
    except UsageError as error:
        assert "is about patient" in str(error)
        return
    assert json.dumps(answer.to_json(True), allow_nan=False) and answer.text
    assert all(question[span.start : span.end] == span.text for span in answer.explanation.spans)


def answers(resources):
    data = Dataset.from_resources(resources)
    lines = map(json.loads, (CASES / "questions.jsonl").read_text(encoding="utf-8").splitlines())
    asked = (ENGINE.ask(one["question"], data.chart(one["patient"]), one["now"]) for one in lines)
    return [one.to_json() | {"elapsed_ms": 0} for one in asked]


@pytest.mark.parametrize("seed", range(3))
def test_neither_order_nor_other_patients_change_an_answer(seed):
    bundle, choose = json.loads((CASES / "chart.json").read_text(encoding="utf-8")), random.Random(seed)
    entries = bundle["entry"] + [{"resource": one} for one in choose.sample(demo_resources(), 100 * seed)]
    assert answers([bundle | {"entry": choose.sample(entries, len(entries))}]) == answers([bundle])
