"""Events as compressed JSON, a column for each field, so that unpacking makes each distinct value once."""

import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import MISSING, astuple, fields, replace
from datetime import datetime
from itertools import chain, count, islice, repeat
from operator import attrgetter, is_
from typing import Any, NamedTuple, get_type_hints

import orjson

from fhirqa.records.model.chart import Ages, Event, Extent, Gap, Kind, Note, Patient, Value
from fhirqa.records.model.concept import Concept, shared_concept
from fhirqa.records.model.quantity import Quantity
from fhirqa.records.model.time import Moment

Json = Any


class _Form(NamedTuple):
    """How one type of field is written and read. None is written as null, whatever the type."""

    write: Callable[[Any], Json]
    read: Callable[[Json], Any]
    is_text: bool = False  # equal values are then written alike, which 5 and 5.0 are not


def _each(form: _Form) -> _Form:
    return _Form(lambda items: list(map(form.write, items)), lambda items: tuple(map(form.read, items)), form.is_text)


def _write_value(value: Value) -> Json:
    if isinstance(value, Quantity):
        return _QUANTITY.write(value)
    return {"time": value.text} if isinstance(value, Moment) else value


def _read_value(value: Json) -> Value:
    if type(value) is list:
        return Quantity(*value)
    return Moment.parse(value["time"]) if type(value) is dict else value


_QUANTITY = _Form(attrgetter(*(one.name for one in fields(Quantity))), lambda own: Quantity(*own))
_CONCEPT = _Form(attrgetter(*(one.name for one in fields(Concept))), lambda own: shared_concept(*map(tuple, own)))
_PLAIN = (str, bool, bool | None)
_FORMS: dict[object, _Form] = {
    Kind: _Form(str, Kind, True),
    Concept: _CONCEPT,
    tuple[Concept, ...]: _each(_CONCEPT),
    Moment | None: _Form(attrgetter("text"), Moment.parse),
    Quantity | None: _QUANTITY,
    Ages | None: _each(_QUANTITY),
    Value | None: _Form(_write_value, _read_value),
    frozenset[str]: _Form(sorted, frozenset, True),
    tuple[str, ...]: _Form(list, tuple, True),
    tuple[tuple[str, str], ...]: _each(_Form(list, tuple, True)),
}


class _Table:
    """Writes and reads the objects of one dataclass. A column that holds only its default is left out."""

    def __init__(self, own: type) -> None:
        hints = get_type_hints(own)
        self._class, self._names = own, [one.name for one in fields(own)]
        self._defaults = [one.default for one in fields(own)]
        self._nested = {name for name in self._names if hints[name] == tuple[own, ...]}  # type: ignore[valid-type]
        self._forms = {
            name: _FORMS[hints[name]] for name in self._names if hints[name] not in _PLAIN and name not in self._nested
        }
        self._row = attrgetter(*self._names)
        self._places = {name: place for place, name in enumerate(self._names)}
        self._blank = [repeat(None if one is MISSING else one) for one in self._defaults]

    def write(self, items: Iterable[Any]) -> Json:
        columns = zip(self._names, self._defaults, zip(*map(self._row, items), strict=True), strict=False)
        return {
            name: self._write_column(name, column)
            for name, default, column in columns
            if not all(map(is_, column, repeat(default)))
        }

    def _write_column(self, name: str, column: Sequence[Any]) -> Json:
        """The distinct values, and which of them each object has, unless no two have the same."""
        if name in self._nested:
            return self.write(chain.from_iterable(column)), list(map(len, column))
        write = form.write if (form := self._forms.get(name)) else None
        if form and not form.is_text:
            objects = dict(zip(map(id, column), column, strict=True))
            texts = {key: orjson.dumps(None if one is None else form.write(one)) for key, one in objects.items()}
            column, write = list(map(texts.__getitem__, map(id, column))), orjson.Fragment
        numbers = dict(zip(dict.fromkeys(column), count()))
        values = list(map(write, numbers) if write else numbers)
        return values, None if len(numbers) == len(column) else list(map(numbers.__getitem__, column))

    def read(self, columns: Json) -> list[Any]:
        filled: list[Iterable[Any]] = list(self._blank)
        for name, (values, numbers) in columns.items():
            if name in self._nested:
                inner = iter(self.read(values))
                values, numbers = [tuple(islice(inner, own)) if own else () for own in numbers], None
            elif form := self._forms.get(name):
                read = form.read
                values = [None if one is None else read(one) for one in values]
            filled[self._places[name]] = values if numbers is None else map(values.__getitem__, numbers)
        return list(map(self._class, *filled)) if columns else []


EVENTS, PATIENTS, NOTES = _Table(Event), _Table(Patient), _Table(Note)


def write_gaps(gaps: Iterable[Gap]) -> Json:
    return [(*astuple(replace(gap, events=()))[:-1], EVENTS.write(gap.events)) for gap in gaps]


def read_gaps(gaps: Json) -> tuple[Gap, ...]:
    return tuple(
        Gap(what, reason, Extent(extent), may_pass, kind and Kind(kind), tuple(EVENTS.read(events)))
        for what, reason, extent, may_pass, kind, events in gaps
    )


def read_span(span: Json) -> tuple[datetime | None, datetime | None]:
    first, last = (one and datetime.fromisoformat(one) for one in span)
    return first, last


def pack(**contents: Json) -> bytes:
    return zlib.compress(orjson.dumps(contents), 1)


def unpack(packed: bytes) -> dict[str, Json]:
    contents: dict[str, Json] = orjson.loads(zlib.decompress(packed))
    return contents
