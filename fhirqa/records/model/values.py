"""Classes of which a chart has tens of thousands."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar, dataclass_transform

_Class = TypeVar("_Class")


@dataclass_transform(frozen_default=True)
def immutable(*, eq: bool = True, kw_only: bool = False) -> Callable[[type[_Class]], type[_Class]]:
    """A dataclass that the type checker keeps frozen. One that Python keeps frozen takes six times as long to make."""
    return dataclass(slots=True, eq=eq, unsafe_hash=eq, kw_only=kw_only)
