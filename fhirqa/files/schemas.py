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
        raise DataError(f"{place}: {_cause(error)}") from None


def _cause(error: ValidationError) -> str:
    fault = error.errors()[0]
    key = ".".join(str(part) for part in fault["loc"] if part != "[key]") or "it"
    match fault["type"]:
        case "missing":
            return f"it has no {key!r}"
        case "unexpected_keyword_argument":
            return f"the key {key!r} is not known"
        case "model_type" | "dataclass_type":  # pydantic would name our class
            return f"{key} should be a JSON object"
        case "value_error":
            return f"in {key}, {fault['ctx']['error']}"
    return f"{key} {fault['msg'].removeprefix('Input ')}"
