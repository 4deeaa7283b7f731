"""Declares operators. A function's annotations are its type in the grammar."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from fhirqa.grammar.types import Signature, Type
from fhirqa.qa.execution.operators.values import (
    Anything,
    Events,
    Length,
    Measure,
    Operand,
    Outcome,
    Pick,
    Wanted,
    Window,
)
from fhirqa.qa.execution.results import Result, Verdict
from fhirqa.qa.execution.truth import Truth
from fhirqa.records.model.chart import Event

_TYPES: dict[object, Type] = {
    Event: Type.EVENT,
    Pick: Type.EVENT,
    Events: Type.EVENTS,
    Truth: Type.TRUTH,
    Wanted: Type.CONCEPT,
    **dict.fromkeys((Result, Operand, *Result.__subclasses__()), Type.RESULT),
    **dict.fromkeys((Anything, Outcome), Type.ANY),
    **dict.fromkeys((Window, Measure, Length, Length | None, str), Type.TEXT),
}


@dataclass(frozen=True)
class Operator:
    name: str
    function: Callable[..., Any]
    annotations: tuple[object, ...]
    takes_scope: bool
    in_paper: tuple[str, ...]  # what stands for it in the paper's coarser language
    yes_or_no: bool
    pool: Callable[..., Sequence[Event]] | None  # of a subject: its candidates, from the scope and its arguments
    combine: Callable[..., Truth] | None  # of a connective: its truth table


OPERATORS: dict[str, Operator] = {}
SIGNATURES: dict[str, Signature] = {}
_Function = TypeVar("_Function", bound=Callable[..., Any])


def operator(
    *names: str,
    in_paper: tuple[str, ...] | None = None,
    pool: Callable[..., Sequence[Event]] | None = None,
    combine: Callable[..., Truth] | None = None,
) -> Callable[[_Function], _Function]:
    """Declare a function as an operator, under these names or its own. A keyword `scope` gets the chart."""

    def declare(function: _Function) -> _Function:
        signature = inspect.signature(function)
        parameters = [parameter for name, parameter in signature.parameters.items() if name != "scope"]
        annotations = tuple(parameter.annotation for parameter in parameters)
        required = sum(parameter.default is inspect.Parameter.empty for parameter in parameters)
        returns, takes_scope = signature.return_annotation, "scope" in signature.parameters
        yes_or_no, types = returns in (Truth, Verdict), tuple(_TYPES[one] for one in annotations)
        for name in names or (function.__name__,):
            paper = (name,) if in_paper is None else in_paper
            OPERATORS[name] = Operator(name, function, annotations, takes_scope, paper, yes_or_no, pool, combine)
            SIGNATURES[name] = Signature(types, required, _TYPES[returns], is_connective=combine is not None)
        return function

    return declare
