import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fhirqa.errors import FormError
from fhirqa.grammar.syntax import MAX_DEPTH, MAX_LENGTH, parse
from fhirqa.grammar.tree import Call, Codes, Lambda, Name, Text, nodes

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=200)
PIECES = [*"'\"`‘’“”\\(){},.|^∧λ-_/: \n\0x5é", "lambda", "max(", "λx.", "loinc|1-2"]
tricky = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
words = st.sampled_from(["x", "y", "has_concept", "C0366781", "5", "007", "_", "lambdas", "lambda_x", "1e5"])


def compounds(forms):
    calls = st.builds(Call, words, st.lists(forms, min_size=1, max_size=3).map(tuple))
    conditions = st.lists(calls | st.builds(Name, words), min_size=1, max_size=3).map(tuple)
    return calls | st.builds(Lambda, st.none() | words, conditions)


leaves = st.builds(Name, words) | st.builds(Text, tricky) | st.builds(Codes, st.frozensets(tricky, max_size=3))


@SEEDED
@given(st.recursive(leaves, compounds, max_leaves=8))
def test_printing_then_parsing_gives_the_same_tree(form):
    assert parse(str(form)) == form


@SEEDED
@given(tricky)
def test_any_text_is_refused_or_prints_back(text):
    try:
        form = parse(text)
    except FormError:
        return
    assert parse(str(form)) == form


@pytest.mark.parametrize("binder", ["λx.", "lambda x.", "λ x . "])
@pytest.mark.parametrize("both", ["^", " ∧\n"])
@pytest.mark.parametrize("quotes", ["''", '""', "‘’", "“”", "`'"])
def test_notation_of_the_paper(binder, both, quotes):
    form = parse(f"max({binder}has_concept(x, C0366781){both}time_within(x, {quotes[0]}past 2 years{quotes[1]}))")
    conditions = (
        Call("has_concept", (Name("x"), Name("C0366781"))),
        Call("time_within", (Name("x"), Text("past 2 years"))),
    )
    assert form == Call("max", (Lambda("x", conditions),))
    assert str(form) == "max(λx.has_concept(x, C0366781) ^ time_within(x, 'past 2 years'))"


@pytest.mark.parametrize(
    ("text", "form"),
    [
        ("max(lambda(concept ^ time_within))", Call("max", (Lambda(None, (Name("concept"), Name("time_within"))),))),
        ("-7.5", Text("-7.5")),
        (r"'Crohn\'s'", Text("Crohn's")),
        ("http://loinc.org|2345-7", Codes(frozenset({"http://loinc.org|2345-7"}))),
        ("{icd10|E11.9, 'text|a, b', C1}", Codes(frozenset({"icd10|E11.9", "text|a, b", "C1"}))),
    ],
)
def test_simple_forms_and_literals(text, form):
    assert parse(text) == form


def test_nodes_go_outermost_first():
    assert list(map(str, nodes(parse("f(λx.g(x), 1)")))) == ["f(λx.g(x), 1)", "λx.g(x)", "g(x)", "x", "1"]


def nested(depth):
    return "f(" * (depth - 1) + "x" + ")" * (depth - 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the form ends too soon"),
        ("max(λx.f(x)", "is a bracket missing?"),
        ("max(x))", "unexpected text at column 7:\nmax(x))\n      ^"),
        ("f(x, 'open)", "unexpected text at column 6"),
        ("f()", "unexpected text at column 3"),
        pytest.param("x" * (MAX_LENGTH + 1), "longer than 50,000 characters", id="long"),
        pytest.param(nested(MAX_DEPTH + 1), "nested more than 50 deep", id="deep"),
        pytest.param(nested(10_000), "nested more than 50 deep", id="deeper than the stack"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(FormError, match=re.escape(message)):
        parse(text)


def test_forms_at_the_limits():
    for text in (nested(MAX_DEPTH), "x" * MAX_LENGTH):
        assert str(parse(text)) == text
