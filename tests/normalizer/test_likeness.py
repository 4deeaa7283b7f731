import pytest

from fhirqa.normalizer.linking.likeness import Likeness
from fhirqa.normalizer.models.encoder import OnnxEncoder, load_encoder

NAMES = ["Heart attack", "Heart murmur", "Attack of gout", "Cardiac arrest", "Sodium", "Fracture of wrist"]


@pytest.mark.parametrize("weights", [(0.5, 1, 3, -1.8), (9, 0, 0, -4), (-6, 0, 0, 3)])
@pytest.mark.parametrize("least", [0.5, 0.75])
def test_the_names_that_reach_a_probability_are_those_that_have_it(weights, least):
    likeness, encoder = Likeness(weights), load_encoder()
    own = zip(NAMES, likeness.probabilities("heart attack", NAMES, encoder), strict=True)
    expected = {name for name, probability in own if probability >= least}
    assert set() < expected < set(NAMES)
    assert likeness.reaching(least, "heart attack", NAMES, encoder) == expected


def test_a_name_that_no_cosine_could_lift_is_not_encoded():
    unusable = OnnxEncoder("no such folder")
    assert Likeness((0.5, 1, 3, -1.8)).reaching(0.5, "heart attack", ["Sodium", "Fracture of wrist"], unusable) == set()
