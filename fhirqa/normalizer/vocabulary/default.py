"""The vocabulary that needs no licence: the package's own terms, ICD-10, ICD-9 and a dictionary of drugs."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

from fhirqa.normalizer.text.wordforms import LISTS, RULES, content_words, key_of
from fhirqa.normalizer.text.words import fold
from fhirqa.normalizer.vocabulary import published
from fhirqa.normalizer.vocabulary.codes import CATEGORY, ICD, dotted
from fhirqa.normalizer.vocabulary.compiled import Domain, Sense
from fhirqa.normalizer.vocabulary.files import lab_aliases
from fhirqa.normalizer.vocabulary.published import short_name
from fhirqa.normalizer.vocabulary.terminology import WILDCARD, Term, read_terms
from fhirqa.package_data import phrases

_UNWRITTEN = re.compile(RULES["variants"]["unwritten"])
_OPTIONAL = re.compile(RULES["variants"]["optional"])
_OBSERVATIONS = frozenset(phrases(RULES["own_observations"]["names"]))
_MISLEADING = {(key_of(content_words(name)), name.isupper()) for name in LISTS["misleading"]}


def default_senses() -> Iterator[Sense]:
    """The most trusted first."""
    diagnoses = list(map(_classified, published.icd10_diagnoses()))
    yield from map(as_written, _own(diagnoses))
    yield from diagnoses
    yield from map(as_written, published.drugs())
    yield from map(_classified, chain(published.icd9_diagnoses(), published.icd9_procedures()))
    yield from published.icd10_procedures()


def as_written(sense: Sense) -> Sense:
    """To be found by the names that people write, and not by those that are mostly an everyday word."""
    names = [*sense.names, *sense.aliases]
    if sense.system != "hp":
        names += map(short_name, sense.names)
    if sense.domain is Domain.MEASUREMENT:
        names += lab_aliases(sense.name)
    return replace(sense, aliases=tuple(filter(is_written, dict.fromkeys(names))), is_searched=False)


def _classified(sense: Sense) -> Sense:
    """ICD names causes and circumstances with everyday words: "storm", "donor". Alone, only our index's count."""
    sense = as_written(sense)
    if sense.domain is not Domain.OBSERVATION:
        return sense
    indexed = published.indexed(sense.code)
    return replace(sense, aliases=tuple(one for one in sense.aliases if one in indexed or _bare_words(one)[1:]))


def _bare_words(name: str) -> list[str]:
    return content_words(_OPTIONAL.sub("", name))


def is_written(name: str) -> bool:
    words = _bare_words(name)
    return bool(words) and not _UNWRITTEN.match(name) and (key_of(words), name.isupper()) not in _MISLEADING


def _citable(codes: tuple[str, ...]) -> list[tuple[str, str]]:
    """Those that stand for the term. A procedure's ICD codes, and each of several, are only kinds of it."""
    pairs = [(system, code) for system, _, code in (one.partition(":") for one in codes)]
    icd10 = [code.removesuffix("*") for system, code in pairs if system == "icd10"]
    is_whole = len(icd10) == 1 and len(icd10[0]) >= CATEGORY and not WILDCARD.search(icd10[0])
    others = [pair for pair in pairs if pair[0] not in ICD]
    return [*others, ("icd10", dotted(icd10[0]))] if is_whole else others


def _own(diagnoses: list[Sense]) -> Iterable[Sense]:
    """Each under the code of the diagnosis with its name, or its own code, or else its name."""
    # The last one wins: a concept's own name before another's synonym.
    by_name = {fold(name): sense for sense in reversed(diagnoses) for name in sense.aliases}
    by_name |= {fold(sense.name): sense for sense in reversed(diagnoses)}
    for file, domain in RULES["own_terms"].items():
        for term in (term for term in read_terms(file) if LISTS["not_in_notes"].isdisjoint(term.parents)):
            names = _names_in_notes(term)
            if file == "immunization":
                names = [f"{name} {word}" for name in names for word in ("vaccine", "vaccination")]
            codes = _citable(term.codes)
            if domain == Domain.CONDITION and (same := by_name.get(fold(term.name))):
                codes.insert(0, (same.system, same.code))
            system, code = codes[0] if codes else ("fhirqa", names[0])
            yield Sense(
                system, code, Domain.OBSERVATION if term.name in _OBSERVATIONS else Domain(domain), tuple(names)
            )


def _names_in_notes(term: Term) -> list[str]:
    others = (name for name in term.names[1:] if not name.startswith("~") or name[1:] in LISTS["whole_names"])
    return [term.name, *(name.removeprefix("~") for name in others)]
