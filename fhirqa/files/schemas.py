"""Checks a file's JSON against a type. pydantic is slow to import, so a plain `qa ask` never comes here."""

from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from fhirqa.errors import DataError

_Value = TypeVar("_Value")


def conforming(schema: type[_Value], document: object, place: str) -> _Value:
    """Raises DataError, which names the place and the first fault."""
    try:
        return TypeAdapter(schema).validate_python(document)
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(map(str, fault["loc"]))
        if fault["type"] == "missing":
            raise DataError(f"{place}: it has no {key!r}") from None
        if fault["type"] in ("model_type", "dataclass_type"):  # pydantic would name our class
            cause = "should be a JSON object"
        else:
            cause = fault["msg"].removeprefix("Input ").removeprefix("Value error, ")
        raise DataError(f"{place}: {key or 'it'} {cause}") from None
