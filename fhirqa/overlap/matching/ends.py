"""Which end of a bone or an organ is meant: "proximal" is the upper one, and "distal" the lower."""

import re

from fhirqa.overlap.matching.histories import RULES

Ends = frozenset[str]

_NAMED, _BEFORE, _AFTER = (re.compile(RULES["ends"][name]) for name in ("named", "before", "after"))
_NEARBY = 60  # characters


def ends_in(name: str) -> Ends:
    return frozenset(one.lastgroup for one in _NAMED.finditer(name) if one.lastgroup)


def ends_at(text: str, start: int, end: int) -> Ends:
    """Those in these words, or else the one just before or after them."""
    first = max(start - _NEARBY, 0)
    if not (nearby := list(_NAMED.finditer(text, first, end + _NEARBY))):
        return Ends()
    beside = (
        one[0]
        for one in nearby
        if _BEFORE.fullmatch(text, one.end(), start) or _AFTER.fullmatch(text, end, one.start())
    )
    return ends_in(text[start:end]) or ends_in(" ".join(beside))


def are_other_ends(own: Ends, other: Ends) -> bool:
    return bool(own and other) and own.isdisjoint(other)
