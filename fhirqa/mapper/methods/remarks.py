"""Recognises the rows of a catalogue that are no test: a source, a comment, an interpretation, a signature."""

import re

from fhirqa.mapper.methods.query import Remark
from fhirqa.mapper.terms import Term
from fhirqa.normalizer.text.words import TOKEN, fold
from fhirqa.package_data import read_toml

_KINDS = [
    (re.compile(kind["pattern"], re.VERBOSE), kind.get("read_as", ""), Remark(kind["kind"], tuple(kind["subjects"])))
    for kind in read_toml("mapper/data/remarks.toml")["remarks"]
]


def remark_in(term: Term) -> tuple[Remark | None, str]:
    """The kind of remark, if the term is one; and the name under which it may have a code of its own."""
    words = " ".join(TOKEN.findall(fold(term.name)))
    if not term.name or any(map(str.isalpha, (term.units or "").lower().replace("n/a", "").replace("none", ""))):
        return None, term.name
    for pattern, read_as, remark in _KINDS:
        if pattern.search(words):
            named_first = sorted(remark.subjects, key=lambda subject: subject.lower() != words)
            return Remark(remark.kind, tuple(named_first)), read_as.format(name=term.name, rest=pattern.sub(" ", words))
    return None, term.name
