"""Rules and lexicons that ship inside the package."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any


def read_text(path: str) -> str:
    return files("fhirqa").joinpath(path).read_text(encoding="utf-8")


@cache
def read_toml(path: str) -> dict[str, Any]:
    return tomllib.loads(read_text(path))


def phrases(listing: str) -> list[str]:
    """The items of a comma-separated list, which is how the rule files keep long lists readable."""
    return [" ".join(item.split()) for item in listing.split(",") if item.strip()]
