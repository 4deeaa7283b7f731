"""Rules and lexicons that ship inside the package."""

import tomllib
from functools import cache
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import Any


def read_text(path: str) -> str:
    return files("fhirqa").joinpath(path).read_text(encoding="utf-8")


@cache
def read_toml(path: str) -> dict[str, Any]:
    return tomllib.loads(read_text(path))


def digest(*parts: bytes) -> str:
    return sha256(b"".join(sha256(part).digest() for part in parts)).hexdigest()[:32]


def code_digest(*patterns: str) -> str:
    """Of the package's code and rules in these files, so that what they made is never used by another release."""
    return digest(*(path.read_bytes() for pattern in patterns for path in sorted(Path(__file__).parent.glob(pattern))))


def phrases(listing: str) -> list[str]:
    """The items of a comma-separated list, which is how the rule files keep long lists readable."""
    return [" ".join(item.split()) for item in listing.split(",") if item.strip()]
