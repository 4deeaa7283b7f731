from pathlib import Path

import pytest

from benchmarks import cases
from fhirqa import Engine, open_data

FOLDER = Path(__file__).parents[1] / "cases"


@pytest.mark.parametrize("case", cases.read_cases(FOLDER), ids=lambda case: case["why"])
def test_tricky_chart(case):
    answer = Engine().ask(case["question"], open_data(FOLDER / "chart.json").chart(case["patient"]), case["now"])
    assert cases.outcome(case, answer.to_json()) == "right", answer.text


def test_no_development_case_is_answered_wrongly_and_each_form_runs_to_the_same_value():
    engine, data = Engine(), open_data(cases.FOLDER / "chart.json")
    for case in cases.read_cases(cases.FOLDER):
        if not cases.held_out(case):
            chart = data.chart(case["patient"])
            answer = engine.ask(case["question"], chart, case["now"])
            assert cases.outcome(case, answer.to_json()) != "wrong", (case, answer.text)
            if answer.records:
                again = engine.run(answer.logical_form, chart, case["now"])
                assert (again.value, again.evidence) == (answer.value, answer.evidence), answer.logical_form
