"""Keeps a page from saving over a change that its user has not seen."""

import hashlib

from fhirqa.errors import UsageError


class ConflictError(UsageError):
    """What a page shows has been changed since it was loaded."""


def fingerprint(value: object) -> str:
    """A page sends it back with a change, to show what its user saw."""
    return hashlib.sha256(repr(value).encode()).hexdigest()[:20]
