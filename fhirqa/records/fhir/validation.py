"""What fhir.resources rejects."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from importlib import import_module
from typing import Any

from pydantic import ValidationError

from fhirqa.records.fhir.bundles import NOTICES
from fhirqa.records.fhir.entries import Entry
from fhirqa.records.fhir.files import Resource

# fhir.resources has no R4, of which R4B is a superset for clinical resources, and no DSTU2.
_VERSIONS = ("fhir.resources.R4B", "fhir.resources.STU3", "fhir.resources")


@cache
def _model(version: str, resource_type: str) -> Any:
    try:
        return import_module(version).get_fhir_model_class(resource_type)
    except (KeyError, ValueError):
        return None


def problems(resource: Resource) -> list[str] | None:
    """Under the version that it fits best; None for a type that no version has. They quote no values."""
    attempts = []
    for model in filter(None, (_model(version, resource["resourceType"]) for version in _VERSIONS)):
        try:
            model.model_validate(resource)
            return []
        except ValidationError as error:
            places = (
                (".".join(key for key in one["loc"] if isinstance(key, str)), one["type"]) for one in error.errors()
            )
            attempts.append(sorted({f"{place or 'the resource'}: {kind.replace('_', ' ')}" for place, kind in places}))
        except (ValueError, TypeError, KeyError, AttributeError):  # its own validators, on some malformed elements
            attempts.append(["the resource: malformed"])
    return min(attempts, key=len, default=None)


def validated(entries: Iterable[Entry], invalid: Counter[str], examples: dict[str, str]) -> Iterator[Entry]:
    for entry in entries:
        found = [] if entry.type in NOTICES else problems(entry.load())
        for problem in ["not a type of STU3, R4 or R5"] if found is None else found:
            invalid[key := f"{entry.type}, {problem}"] += 1
            examples.setdefault(key, f"{entry.reference} in {entry.origin}")
        yield entry
