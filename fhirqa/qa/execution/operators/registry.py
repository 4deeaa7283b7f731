"""Declares operators. A function's annotations are its type in the grammar."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from fhirqa.grammar.types import Signature, Type
from fhirqa.qa.answer import Answer
from fhirqa.qa.execution.operators.values import Events, Measure, Pick, Truth, Wanted, Window
from fhirqa.records.model.chart import Event

_TYPES: dict[object, Type] = {
    Event: Type.EVENT,
    Pick: Type.EVENT,
    Events: Type.EVENTS,
    Truth: Type.TRUTH,
    Answer: Type.RESULT,
    Wanted: Type.CONCEPT,
    Window: Type.TEXT,
    Measure: Type.TEXT,
    str: Type.TEXT,
}


@dataclass(frozen=True)
class Operator:
    name: str
    function: Callable[..., Any]
    annotations: tuple[object, ...]
    takes_scope: bool
    says: str  # a condition in words, with {} for each argument after the record
    in_paper: tuple[str, ...]  # what stands for it in the paper's coarser language
    yes_or_no: bool


OPERATORS: dict[str, Operator] = {}
SIGNATURES: dict[str, Signature] = {}
_Function = TypeVar("_Function", bound=Callable[..., Any])


def operator(
    *names: str, says: str = "", in_paper: tuple[str, ...] | None = None, yes_or_no: bool = False
) -> Callable[[_Function], _Function]:
    """Declare a function as an operator, under these names or its own. A keyword `scope` gets the chart."""

    def declare(function: _Function) -> _Function:
        signature = inspect.signature(function)
        parameters = [parameter for name, parameter in signature.parameters.items() if name != "scope"]
        annotations = tuple(parameter.annotation for parameter in parameters)
        required = sum(parameter.default is inspect.Parameter.empty for parameter in parameters)
        returns = _TYPES[signature.return_annotation]
        for name in names or (function.__name__,):
            paper = (name,) if in_paper is None else in_paper
            takes_scope = "scope" in signature.parameters
            OPERATORS[name] = Operator(
                name, function, annotations, takes_scope, says, paper, yes_or_no or returns is Type.TRUTH
            )
            SIGNATURES[name] = Signature(tuple(_TYPES[one] for one in annotations), required, returns)
        return function

    return declare
