"""Panels and groups of tests, which charts often hold only as their members."""

from fhirqa.normalizer.text.words import word_set
from fhirqa.normalizer.vocabulary.terminology import terminology
from fhirqa.package_data import phrases, read_toml

_TABLE = read_toml("normalizer/data/panels.toml")
_PADDING = word_set(_TABLE["padding"])


def members(phrase_words: tuple[str, ...]) -> tuple[str, ...]:
    """The names of the panel's tests, in the order of a report; none if the phrase is no panel."""
    tests = terminology("observation")
    bare = [word for word in phrase_words if word not in _PADDING]
    named = tests.named(phrase_words) or tests.named(bare)
    return tuple(dict.fromkeys(test for panel in sorted(named) for test in _tests_of(panel)))


def _tests_of(panel: str) -> list[str]:
    listed = phrases(_TABLE["panels"].get(panel, ""))
    return [test for member in listed for test in _tests_of(member) or [member]]
