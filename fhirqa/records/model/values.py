"""Classes of which a chart has tens of thousands."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import cache
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform

_Class = TypeVar("_Class")
_OBJECTS_BETWEEN_COLLECTIONS = 200_000


@dataclass_transform(frozen_default=True)
def immutable(*, eq: bool = True, kw_only: bool = False) -> Callable[[type[_Class]], type[_Class]]:
    """A dataclass that the type checker keeps frozen. One that Python keeps frozen takes six times as long to make."""
    return dataclass(slots=True, eq=eq, unsafe_hash=eq, kw_only=kw_only)


def changed(value: _Class, /, **changes: object) -> _Class:
    """`dataclasses.replace` for an `immutable` with no keyword-only fields, in a fifth of the time."""
    copy = type(value)(*_fields_of(type(value))(value))  # type: ignore[arg-type]
    for name, own in changes.items():
        setattr(copy, name, own)
    return copy


@cache
def _fields_of(own: Any) -> Callable[[object], tuple[object, ...]]:
    return attrgetter(*(field.name for field in fields(own)))


@contextmanager
def making_many() -> Iterator[None]:
    """Charts hold no cycles, and searching them for garbage as often as usual takes as long as making them."""
    usual = gc.get_threshold()
    if not 0 < usual[0] < _OBJECTS_BETWEEN_COLLECTIONS:
        yield
        return
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
