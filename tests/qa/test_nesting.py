"""Every pair of constructions, from English to the value, against a computation that shares no code with fhirqa."""

import pytest

from fhirqa import Dataset, Engine
from fhirqa.qa.model import starter_model
from fhirqa.qa.parsing.parser import QuestionParser
from fhirqa.qa.parsing.reading.marks import marked
from fhirqa.qa.training.reader.marked import MarkedQuestion
from tests.qa.nesting_cases import cases
from tests.qa.nesting_chart import NOW, resources, stamp

GROUPS = list(dict.fromkeys(case.group for case in cases()))


@pytest.fixture(scope="module")
def ask():
    engine, chart = Engine(), Dataset.from_resources(resources()).chart()
    return lambda question: engine.ask(question, chart, stamp(NOW))


def given(answer):
    return [item.value for item in answer.value] if isinstance(answer.value, tuple) else answer.value


def is_number(value):
    return isinstance(value, int | float) and not isinstance(value, bool)


def is_right(case, answer):
    value, expected = given(answer), case.expected
    if answer.status != "answered" or (case.unit and answer.unit != case.unit):
        return False
    if isinstance(expected, list):  # no question names an order, and a list of one may come as its value
        value = value if isinstance(value, list) else [value]
        return all(map(is_number, value)) and sorted(value) == pytest.approx(sorted(expected), rel=1e-5)
    if is_number(expected):
        return is_number(value) and value == pytest.approx(expected, rel=1e-5, abs=1e-4)
    return type(value) is type(expected) and value == expected


def report(case, answer):
    found = f"{given(answer)} {answer.unit or ''}" if answer.status == "answered" else f"{answer.status}: {answer.text}"
    return (
        f"{case.question}  ({case.pair})\n"
        f"    expected {case.expected} {case.unit or ''}\n"
        f"    given    {found}\n"
        f"    form     {answer.logical_form}"
    )


@pytest.mark.parametrize("group", GROUPS)
def test_the_grammar_gets_every_pair_right_from_its_true_marks(ask, group, monkeypatch):
    failures = []
    for case in (one for one in cases() if one.group == group):
        question = MarkedQuestion.parse(case.marked)
        words = starter_model().reader.read(question.text).words
        marking = marked(question.text, words, question.sort, question.spans)
        monkeypatch.setattr(QuestionParser, "markings", lambda *_, own=marking: [own])
        if not is_right(case, answer := ask(case.question)):
            failures.append(report(case, answer))
    assert not failures, "\n".join(failures)


def test_from_english_no_pair_is_wrong_and_few_are_declined(ask):
    missed = [(case, answer) for case in cases() if not is_right(case, answer := ask(case.question))]
    assert not [report(case, answer) for case, answer in missed if answer.status in ("answered", "not_found")]
    assert len(missed) <= len(list(cases())) / 50, "\n".join(report(*one) for one in missed)


def test_a_constant_answer_would_not_pass():
    truths = [case.expected for case in cases() if isinstance(case.expected, bool)]
    assert 1 / 3 < sum(truths) / len(truths) < 2 / 3
