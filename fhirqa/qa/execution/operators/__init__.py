"""Every operator of the logical forms. An operator is one typed function; importing a module declares its own."""

from fhirqa.qa.execution.operators import (
    aggregates,
    attributes,
    combinations,
    comparisons,
    conditions,
    projections,
    scopes,
    selectors,
    states,
)
from fhirqa.qa.execution.operators.registry import OPERATORS, SIGNATURES

__all__ = [
    "OPERATORS",
    "SIGNATURES",
    "aggregates",
    "attributes",
    "combinations",
    "comparisons",
    "conditions",
    "projections",
    "scopes",
    "selectors",
    "states",
]
