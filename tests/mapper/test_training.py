from random import Random

import orjson
import pytest

from fhirqa.mapper.loinc.lexicon import FIELDS, IMAGING, LABORATORY, lexicon
from fhirqa.mapper.methods.chances import FILE, sign_names
from fhirqa.mapper.methods.comparison import first_weights
from fhirqa.mapper.training.catalogues import Laboratory, World
from fhirqa.mapper.training.weights import fit_weights
from fhirqa.package_data import read_text


@pytest.mark.parametrize("field", FIELDS)
def test_the_shipped_weights_are_for_these_measures(field):
    shipped, rules = orjson.loads(read_text(FILE))[field], lexicon(field)
    assert (list(shipped["ranking"]), list(shipped["doubt"])) == (list(first_weights(rules)), sign_names(rules))


def test_catalogues_are_seeded_and_tables_lack_codes():
    def made():
        world = World(LABORATORY, chance := Random(1))
        return {entry.loinc.code for entry in world.table(0.5)}, Laboratory(world, chance).catalogue(200)

    codes, examples = made()
    assert (codes, examples) == made()
    assert 60 < sum(one.loinc in codes for one in examples) < 140


def test_fitting_learns_to_doubt_a_conflict():
    doubt = fit_weights(IMAGING, rows=8)["doubt"]
    assert doubt["any conflict"] > 0 > doubt["exact"]
