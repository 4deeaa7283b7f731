import re

import pytest

from fhirqa.errors import FormError
from fhirqa.grammar.syntax import parse
from fhirqa.grammar.types import Type, check, is_simple
from fhirqa.qa.execution.operators import SIGNATURES

SET = "λx.has_concept(x, C1)"


@pytest.mark.parametrize(
    ("text", "expected", "simple"),
    [
        (SET, Type.EVENTS, False),
        ("max(λy.has_concept(y, {loinc|1, loinc|2}, history) ^ time_within(y, 'past 2 years'))", Type.EVENT, False),
        (f"greater_than(latest({SET}), 7.5)", Type.TRUTH, False),
        (f"count({SET})", Type.RESULT, False),
        ("max(lambda(concept ^ time_within))", Type.EVENT, True),
        ("greater_than(latest(lambda(concept)))", Type.TRUTH, True),
    ],
)
def test_types(text, expected, simple):
    assert (check(parse(text), SIGNATURES), is_simple(parse(text))) == (expected, simple)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"latset({SET})", "unknown operator latset; did you mean latest?"),
        (f"zzz({SET})", "unknown operator zzz; the operators are "),
        ("lambda(concept ^ time_withn)", "did you mean time_within?"),
        (f"time({SET})", f"time takes one record, but {SET} is a set of records; choose one with latest(...)"),
        (f"count(latest({SET}))", f"count takes a set of records, but latest({SET}) is one record"),
        (f"count({SET}, 2)", "count takes a set of records, but is given 2 arguments"),
        ("λx.has_concept(x)", "has_concept takes one record and a concept, and up to 2 more, but is given 1 argument"),
        ("λx.has_concept(x, x)", "has_concept takes a concept where it is given x"),
        ("λx.time_within(x, loinc|1)", "time_within takes a quoted text where it is given loinc|1"),
        ("λx.has_concept(y, C1)", "y is not a record or a set of records"),
        ("λx.time(x)", "time(x) is not a condition on x"),
        ("λx.is_high", "is_high is not a condition on x"),
        (f"λy.is_high(latest({SET}))", "is not a condition on y"),
        ("lambda(max)", "max is not a condition on a record"),
        ("'glucose'", "'glucose' is not a record or a set of records; write one as λx.has_concept(x, ...)"),
    ],
)
def test_type_errors_name_the_part(text, message):
    with pytest.raises(FormError, match=re.escape(message)):
        check(parse(text), SIGNATURES)
