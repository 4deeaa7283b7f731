"""The shape of a form, which is what a simple form says, and its projection onto the paper's coarser language."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from fhirqa.grammar.tree import Call, Form, Lambda, Name, nodes
from fhirqa.grammar.types import Type
from fhirqa.qa.execution.operators import OPERATORS, SIGNATURES

_COMPARISONS = frozenset({"greater_than", "less_than", "at_least", "at_most", "between"})
_ONLY_RESTATE = frozenset(
    {"name", "value", "result", "in_unit", "ending", "first", "last", "union", "closest", "closest_to"}
)
_OTHER_SORTS = frozenset({"change", "by_period", "median", "times"})
_CONCEPT = Name("concept")
_Condition = Call | Name


@dataclass(frozen=True)
class Shape:
    """A form without its concepts, times, numbers and landmarks."""

    simple_form: Form

    @classmethod
    def of(cls, chain: Iterable[str], filters: Iterable[str] = ()) -> Self:
        form: Form = _set_of(map(Name, filters))
        for operator in chain:
            form = Call(operator, (form,))
        return cls(form)

    def __str__(self) -> str:
        return str(self.simple_form)

    @cached_property
    def chain(self) -> tuple[str, ...]:
        """What is applied to its first set, innermost first."""
        form, chain = self.simple_form, []
        while isinstance(form, Call):
            chain.append(form.operator)
            form = form.arguments[0]
        return tuple(reversed(chain))

    @cached_property
    def filters(self) -> frozenset[str]:
        return frozenset(one.text for one in nodes(self.simple_form) if isinstance(one, Name) and one != _CONCEPT)

    @cached_property
    def operators(self) -> frozenset[str]:
        return self.filters.union(one.operator for one in nodes(self.simple_form) if isinstance(one, Call))

    @property
    def head(self) -> str:
        return self.chain[-1] if self.chain else "list"

    @property
    def is_yes_or_no(self) -> bool:
        return bool(self.chain) and OPERATORS[self.head].yes_or_no

    @cached_property
    def is_flat(self) -> bool:
        """Whether its chain and its filters say all of it."""
        return self == Shape.of(self.chain, self.filters)

    @cached_property
    def in_paper(self) -> "Shape":
        """Itself where it sets two questions against each other, which the paper cannot say."""
        if any(isinstance(one, Call) and _is_of_two_questions(one) for one in nodes(self.simple_form)):
            return self
        chain, filters = self.chain, self.filters
        # The paper asks "is it still going on?" and "is it above 7?" as whether there is such a record.
        if self.is_yes_or_no and (self.head in _COMPARISONS or not OPERATORS[self.head].in_paper):
            chain, filters = ("delta",), filters.union(filter(is_condition, chain))
        return Shape.of(_in_paper(chain), _in_paper(filters))

    def agrees_with(self, annotated: "Shape") -> bool:
        """An annotation in the paper's language stands for the finer shapes that project onto it."""
        finer = annotated.operators - annotated.in_paper.operators
        return self.in_paper == annotated.in_paper and finer <= self.operators and not self.asks_more_than(annotated)

    def asks_more_than(self, annotated: "Shape") -> bool:
        """Whether it gives another sort of answer, such as a route or a change, which the projection would hide."""
        own = set() if self.is_yes_or_no else set(self.chain) - annotated.operators - _ONLY_RESTATE
        return any(one in _OTHER_SORTS or not OPERATORS[one].in_paper for one in own)


def is_condition(operator: str) -> bool:
    return SIGNATURES[operator].returns is Type.TRUTH


def _in_paper(operators: Iterable[str]) -> Iterator[str]:
    return (name for own in operators for name in OPERATORS[own].in_paper)


def _is_of_two_questions(call: Call) -> bool:
    return (
        call.operator != "union"
        and sum(any(isinstance(own, Lambda) for own in nodes(one)) for one in call.arguments) > 1
    )


def shape_of(form: Form) -> Shape:
    """Of a well-typed form, full or simple."""
    return Shape(_simplified(form))


def _simplified(form: Form, outer: tuple[_Condition, ...] = ()) -> Form:
    """A set that is drawn from another gives that one its `outer` conditions."""
    if isinstance(form, Call):
        parts = [one for one in form.arguments if isinstance(one, Call | Lambda)]
        is_against_a_landmark = is_condition(form.operator) or form.operator == "closest"
        return Call(
            form.operator, tuple(_simplified(one, outer) for one in parts[: 1 if is_against_a_landmark else None])
        )
    assert isinstance(form, Lambda)
    conditions = (*outer, *(own for one in form.conditions for own in _conditions(one)))
    sources = (one.arguments[1] for one in form.conditions if isinstance(one, Call) and one.operator == "among")
    return _simplified(source, conditions) if (source := next(sources, None)) else _set_of(conditions)


def _conditions(condition: Form) -> list[_Condition]:
    name = condition.operator if isinstance(condition, Call) else str(condition)
    if name in (_CONCEPT.text, "of_kind", "in_class") or OPERATORS[name].in_paper == (_CONCEPT.text,):
        return []
    if not (isinstance(condition, Call) and SIGNATURES[name].is_connective):
        return [Name(name)]
    parts = [_conditions(one) for one in condition.arguments]
    if name == "both":
        return [own for one in parts for own in one]
    joined = (Call("both", (one[0], one[-1])) if one[1:] else one[0] if one else _CONCEPT for one in parts)
    return [Call(name, tuple(joined))]


def _set_of(conditions: Iterable[_Condition]) -> Lambda:
    return Lambda(None, (_CONCEPT, *sorted(set(conditions), key=str)))
