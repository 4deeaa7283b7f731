"""Gives a question the shape that a corpus has taught for its wording."""

from collections.abc import Iterable

from fhirqa.grammar.tree import Form, Name, Text
from fhirqa.qa.execution.measurements import read_limit
from fhirqa.qa.execution.numbers import whole_number
from fhirqa.qa.execution.operators import OPERATORS, SIGNATURES
from fhirqa.qa.parsing.reading.marks import Mark
from fhirqa.qa.parsing.roles import LIMITS, OPERATOR_OF


def roles_for(operator: str) -> list[str]:
    """The roles that say this operator, or else one that the paper's language does not tell from it."""
    in_paper = OPERATORS[operator].in_paper
    own = [role for role, name in OPERATOR_OF.items() if name == operator]
    return own or [role for role, name in OPERATOR_OF.items() if in_paper and OPERATORS[name].in_paper == in_paper]


def arguments_for(operator: str, marks: Iterable[Mark]) -> tuple[Form, ...] | None:
    """Those after its records. None where the question does not give them."""
    needed, in_paper = SIGNATURES[operator].required - 1, OPERATORS[operator].in_paper
    if not needed:
        return ()
    for mark in marks:
        own = OPERATOR_OF.get(mark.role, "at_location" if mark.role in ("icu", "ward") else "")
        is_meant = own == operator or bool(own and in_paper and OPERATORS[own].in_paper == in_paper)
        if is_meant and SIGNATURES[own].required > 1 and len(found := _literals(mark)) == needed:
            return found
    return None


def _literals(mark: Mark) -> tuple[Form, ...]:
    if mark.role in LIMITS:
        return tuple(map(Text, limit.measures)) if (limit := read_limit(mark.text)) else ()
    if mark.role in ("date", "icu", "ward"):
        return (Text(mark.text),)
    return (Name(str(number)),) if (number := whole_number(mark.text)) else ()
