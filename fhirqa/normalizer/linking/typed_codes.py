"""A phrase that is a code, such as "E11.9" or "LOINC 4548-4"."""

import re
from collections.abc import Iterable

from fhirqa.normalizer.linking.entries import Entry, Link
from fhirqa.normalizer.linking.verify import Phrase, Verdict
from fhirqa.normalizer.vocabulary.codes import ICD, code_key
from fhirqa.normalizer.vocabulary.terminology import terminology

_TYPED_SYSTEMS = (*ICD, "loinc", "rxnorm", "snomed")
_SYSTEM_STEM = "icd ?9|icd ?10|icd|cm|pcs|loinc|rxnorm|rxcui|snome|ct|code"
_TYPED_CODE = re.compile(rf"(?:(?:{_SYSTEM_STEM}) )*([a-z\d]\d[\w. ]+|0\w{{6}})")


def typed_code_links(phrase: Phrase, entries: Iterable[Entry]) -> list[Link]:
    """None if the phrase is a term too: "D50" is a drug first."""
    typed = _TYPED_CODE.fullmatch(" ".join(phrase.words))
    if not typed or terminology().named(phrase.words):
        return []
    wanted, verdicts = re.sub(r"\W", "", typed[1]).upper(), {}
    for entry in entries:
        for system, _, own in (code_key(code).partition("|") for code in entry.concept.codes):
            if system in _TYPED_SYSTEMS and own.replace("-", "") == wanted:
                verdicts[entry] = Verdict.SAME
            elif system in ICD and own.startswith(wanted):
                verdicts.setdefault(entry, Verdict.KIND)
    return [Link(*pair) for pair in verdicts.items()]
