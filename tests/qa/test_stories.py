from dataclasses import replace

import numpy as np
import pytest

from fhirqa import Engine, open_data
from fhirqa.normalizer.models.encoder import load_encoder
from fhirqa.qa.execution.timeframes import parse_now
from fhirqa.qa.execution.views import view_of
from fhirqa.qa.model import starter_model
from fhirqa.qa.parsing.parser import QuestionParser
from fhirqa.qa.parsing.roles import ASIDE, NAMES, ROLES
from fhirqa.records.demo import DEMO_NOW
from fhirqa.records.model.chart import EVERY_KIND


@pytest.mark.parametrize(
    ("story", "question", "names"),
    [
        ("I had pneumonia once.", "When was that?", ["pneumonia"]),
        ("I had pneumonia once.", "How old was I when it began?", ["pneumonia"]),
        ("I had pneumonia once.", "How old am I?", []),
        ("I had pneumonia once.", "When was the last A1c, and was it high?", ["A1c"]),
        ("I had gout once.", "When was that?", []),
        ("My neighbour had pneumonia once.", "When was that?", []),
    ],
)
def test_a_story_that_was_passed_over_names_what_the_question_points_back_at(story, question, names):
    model = starter_model()
    scores = model.reader.read(f"{story} {question}")
    roles = scores.roles.copy()
    roles[[word.start < len(story) for word in scores.words]] = np.eye(len(ROLES))[ROLES.index(ASIDE)]
    parser = QuestionParser(replace(scores, roles=roles), model, load_encoder(model.encoder))
    view = view_of(open_data().chart("demo-1").section(EVERY_KIND), parse_now(DEMO_NOW), None)
    parser.markings()  # as the engine does first, to plan what to fetch
    assert [one.text for one in parser.markings(view.catalogue)[0].of(*NAMES)] == names


def test_a_story_does_not_make_todays_age_a_past_one(ask):
    assert ask("I'm worried about my diabetes. How old am I?").value == 64


def test_the_child_is_the_patient_and_no_age(chart_of):
    chart = chart_of(("Condition", "Autism", {"onsetDateTime": "2020-01-01"}))
    assert Engine().ask("Is the child autistic?", chart).value is True


def test_another_persons_illness_is_not_the_patients(ask):
    assert ask("My neighbour had pneumonia. When was that?").status == "unsupported"
    assert ask("My neighbour had pneumonia. Have I ever had it?").value is True
