"""Recognises the rows of a catalogue that are no test: a source, a comment, an interpretation, a signature."""

import re
from dataclasses import dataclass

from fhirqa.mapper.loinc.units import meaning_of_units
from fhirqa.mapper.methods.query import Remark
from fhirqa.mapper.terms import Term
from fhirqa.normalizer.text.words import TOKEN, fold
from fhirqa.package_data import read_toml


@dataclass(frozen=True, slots=True)
class _Kind:
    """As in data/remarks.toml."""

    kind: str
    pattern: str
    subjects: list[str]
    panel: str = ""
    read_as: str = ""


_KINDS = [_Kind(**one) for one in read_toml("mapper/data/remarks.toml")["remarks"]]
_PATTERNS = [re.compile(one.pattern, re.VERBOSE) for one in _KINDS]


def remark_in(term: Term) -> tuple[Remark | None, str]:
    """The kind of remark, if the term is one; and the name under which it may have a code of its own."""
    if any(value != "qualitative" for _, value in meaning_of_units(term.units or "").values):
        return None, term.name
    words = " ".join(TOKEN.findall(fold(term.name)))
    for one, pattern in zip(_KINDS, _PATTERNS, strict=True):
        if pattern.search(words) and re.search(one.panel, term.panel):
            named_first = sorted(one.subjects, key=lambda subject: subject.lower() != words)
            return Remark(one.kind, tuple(named_first)), one.read_as.format(
                name=term.name, rest=pattern.sub(" ", words)
            )
    return None, term.name
