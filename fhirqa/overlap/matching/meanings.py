"""What a code or a mention means: all the names and codes that the vocabularies have for it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from fhirqa.normalizer.vocabulary.codes import code_key
from fhirqa.normalizer.vocabulary.compiled import Domain, Sense, Vocabulary
from fhirqa.normalizer.vocabulary.default import as_written
from fhirqa.notes.rules import MODIFIERS, OTHER_PERSON
from fhirqa.overlap.matching.histories import RULES
from fhirqa.overlap.matching.wordings import Range, Wording, names_in, wordings
from fhirqa.records.model.concept import Concept, code_of

_MODIFIED_NAMES = {MODIFIERS[name]: re.compile(pattern) for name, pattern in RULES["modified_names"].items()}
_SEARCHED = ("condition", "procedure")  # drugs and tests are named, not described


@dataclass(frozen=True, slots=True)
class Meaning:
    """What is compared. `concept` has all its names, and `codes` all that it goes by."""

    code: str
    concept: Concept
    codes: frozenset[str]
    domain: str
    terms: str
    value: str = ""
    written: str = ""  # the words of a mention
    modifiers: int = 0

    @property
    def name(self) -> str:
        return f"{self.concept.name} {self.value}".strip()


def site_senses(concepts: Sequence[tuple[str, Concept]]) -> Iterator[Sense]:
    """The data's own codes, each with its domain, as a vocabulary."""
    for domain, concept in concepts:
        if concept.names:
            system, _, code = (concept.codes or (concept.text_code,))[0].partition("|")
            yield as_written(Sense(system, code, Domain(domain), concept.names))


class Meanings:
    """`ignored`: the modifiers that a code's name may show and that do not count."""

    def __init__(self, vocabularies: Sequence[Vocabulary], ignored: int) -> None:
        self._vocabularies, self._ignored = vocabularies, ignored
        self.coded = lru_cache(1 << 15)(self._coded)
        self.written = lru_cache(1 << 15)(self._written)
        self.wordings = lru_cache(1 << 15)(self._wordings)

    def _wordings(self, meaning: Meaning) -> tuple[Wording | Range, ...]:
        if meaning.terms not in _SEARCHED or not meaning.concept.names:
            return ()
        name, *others = map(without_modifier, meaning.concept.names)
        others += (without_modifier(one) for each in self._vocabularies for one in names_in(each, name, meaning.codes))
        is_icd = any(code.startswith("icd10|") for code in meaning.codes)
        return wordings(" ".join((name, *meaning.concept.qualifiers)), others, is_icd)

    def _coded(self, concept: Concept, domain: str, terms: str, value: str, is_about_relative: bool) -> Meaning:
        known = [sense for code in concept.codes for one in self._vocabularies for sense in one.coded(code)[:1]]
        if not known and not concept.names:  # an ICD code with a seventh character, such as S52.501A
            shorter = (code[:-cut] for code in concept.codes if code.startswith("icd10|") for cut in range(1, 5))
            known = [sense for code in shorter for one in self._vocabularies for sense in one.coded(code)][:1]
        names = concept.names if value and concept.names else (*concept.names, *(n for one in known for n in one.names))
        named = replace(concept, names=tuple(dict.fromkeys(names)))
        modifiers = OTHER_PERSON * is_about_relative
        for bit, pattern in _MODIFIED_NAMES.items():
            modifiers |= bit * bool(pattern.match(named.name))
        if is_about_relative and modifiers and not _MODIFIED_NAMES[OTHER_PERSON].match(named.name):
            named = replace(named, names=tuple(f"Family history of {name}" for name in named.names))
        codes = frozenset(() if is_about_relative else map(code_key, concept.codes))
        modifiers = modifiers & ~self._ignored
        return Meaning((concept.codes or (concept.text_code,))[0], named, codes, domain, terms, value, "", modifiers)

    def _written(self, sense: Sense, written: str, side: str | None, modifiers: int) -> Meaning:
        named = (other for one in self._vocabularies for name in (written, sense.name) for other in one.named(name))
        alike = (other for other in named if other.domain == sense.domain)
        codes = frozenset(code_key(code_of(one.system, one.code)) for one in (sense, *alike))
        concept = Concept((), sense.names, (side,) if side else ())
        terms = "immunization" if "vaccin" in sense.name.lower() else RULES["terms"][sense.domain]
        return Meaning(sense.id, concept, codes, sense.domain, terms, "", written, modifiers)


def as_allergy(drug: Meaning) -> Meaning:
    names = tuple(f"Allergy to {name}" for name in drug.concept.names)
    domain, terms = RULES["kinds"]["allergy"]
    written = f"allergy to {drug.written}"
    return Meaning(
        f"text|{names[0].lower()}", Concept(names=names), frozenset(), domain, terms, "", written, drug.modifiers
    )


def without_modifier(name: str) -> str:
    """ "Asthma" for "Family history of asthma"."""
    for pattern in _MODIFIED_NAMES.values():
        name = name[match.end() :] if (match := pattern.match(name)) else name
    return name
