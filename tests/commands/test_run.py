import json


def test_form(qa, chart):
    assert json.loads(qa("run", "max(lambda x.has_concept(x, 'weight'))", *chart, "--json").stdout)["value"] == 80


def test_a_mistake_is_pointed_at(qa):
    result = qa("run", "max(lambda x.has_concept(x,, 'weight'))")
    assert result.exit_code == 2
    assert result.stderr.splitlines()[-2:] == ["max(lambda x.has_concept(x,, 'weight'))", " " * 27 + "^"]
