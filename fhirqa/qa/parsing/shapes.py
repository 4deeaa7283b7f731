"""The shape of a form, which is what a simple form says, and its projection onto the paper's coarser language."""

from dataclasses import dataclass

from fhirqa.grammar.tree import Call, Form, Lambda, Name
from fhirqa.grammar.types import Type
from fhirqa.qa.execution.operators import OPERATORS, SIGNATURES

COMPARISONS = frozenset({"greater_than", "less_than", "at_least", "at_most", "between"})


@dataclass(frozen=True, slots=True)
class Shape:
    chain: tuple[str, ...]  # applied to the set, innermost first
    filters: frozenset[str]

    @property
    def head(self) -> str:
        return self.chain[-1] if self.chain else "list"

    @property
    def is_yes_or_no(self) -> bool:
        return bool(self.chain) and OPERATORS[self.head].yes_or_no

    @property
    def simple_form(self) -> Form:
        form: Form = Lambda(None, (Name("concept"), *map(Name, sorted(self.filters))))
        for operator in self.chain:
            form = Call(operator, (form,))
        return form

    @property
    def in_paper(self) -> "Shape":
        chain, filters = self.chain, self.filters
        # The paper asks "is it still going on?" and "is it above 7?" as whether there is such a record.
        if (
            chain
            and SIGNATURES[self.head].returns is Type.TRUTH
            and (self.head in COMPARISONS or not OPERATORS[self.head].in_paper)
        ):
            chain, filters = ("delta",), filters | {self.head}
        return Shape(
            tuple(name for own in chain for name in OPERATORS[own].in_paper),
            frozenset(name for own in filters for name in OPERATORS[own].in_paper),
        )


def shape_of(form: Form) -> Shape:
    """Of a well-typed form, full or simple."""
    if isinstance(form, Call):
        inner = shape_of(form.arguments[0])
        return Shape((*inner.chain, form.operator), inner.filters)
    assert isinstance(form, Lambda)
    names = {one.operator if isinstance(one, Call) else one.text for one in form.conditions} - {"concept", "of_kind"}
    return Shape((), frozenset(name for name in names if OPERATORS[name].in_paper != ("concept",)))
