"""Every operator of the logical forms. An operator is one typed function; importing a module declares its own."""

from fhirqa.qa.execution.operators import (
    aggregates,
    arithmetic,
    combinations,
    comparisons,
    conditions,
    cultures,
    durations,
    landmarks,
    projections,
    scopes,
    selectors,
    series,
    states,
)
from fhirqa.qa.execution.operators.registry import OPERATORS, SIGNATURES

__all__ = [
    "OPERATORS",
    "SIGNATURES",
    "aggregates",
    "arithmetic",
    "combinations",
    "comparisons",
    "conditions",
    "cultures",
    "durations",
    "landmarks",
    "projections",
    "scopes",
    "selectors",
    "series",
    "states",
]
