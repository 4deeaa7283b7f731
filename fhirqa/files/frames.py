"""Columns of typed values, and their data frames. pandas and polars are the user's own to install."""

from collections.abc import Sequence
from datetime import date, datetime, time
from importlib import import_module
from typing import TYPE_CHECKING, Any

from fhirqa.errors import UsageError

if TYPE_CHECKING:
    import pandas
    import polars

Datum = bool | int | float | str | date | datetime | None
Columns = dict[str, list[Datum]]

# Those of pandas that keep their type where a value is missing.
_NULLABLE: dict[type, str] = {
    bool: "boolean",
    int: "Int64",
    float: "float64",
    datetime: "datetime64[us]",
    str: "string",
}


class Tabular:
    __slots__ = ()

    def columns(self) -> Columns:
        raise NotImplementedError

    def to_pandas(self) -> "pandas.DataFrame":
        library = _imported("pandas")
        typed = {name: _of_one_type(values) for name, values in self.columns().items()}
        series = {name: library.Series(values, dtype=_NULLABLE.get(own, own)) for name, (own, values) in typed.items()}
        frame: pandas.DataFrame = library.DataFrame(series)
        return frame

    def to_polars(self) -> "polars.DataFrame":
        """A column of polars has one type, so one of several is given as text."""
        library = _imported("polars")
        series = []
        for name, values in self.columns().items():
            own, values = _of_one_type(values)
            if own is object:
                own, values = str, [None if one is None else as_text(one) for one in values]
            series.append(library.Series(name, values, dtype=own))
        frame: polars.DataFrame = library.DataFrame(series)
        return frame


def as_text(datum: Datum) -> str:
    """Truths and times as JSON has them."""
    if isinstance(datum, bool):
        return str(datum).lower()
    return "" if datum is None else datum.isoformat() if isinstance(datum, date) else str(datum)


def _of_one_type(values: Sequence[Datum]) -> tuple[type, list[Datum]]:
    """Whole numbers among others become floats, and days begin at midnight. Other mixtures are of type `object`."""
    types = {type(one) for one in values if one is not None} or {str}
    if types <= {date, datetime}:
        return datetime, [datetime.combine(one, time()) if type(one) is date else one for one in values]
    if types == {int, float}:
        return float, [float(one) if isinstance(one, int) else one for one in values]
    return types.pop() if len(types) == 1 else object, list(values)


def _imported(library: str) -> Any:
    try:
        return import_module(library)
    except ImportError:
        raise UsageError(f"{library} is not installed: pip install {library}") from None
