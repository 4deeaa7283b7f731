"""What a code or a mention means: all the names and codes that the vocabularies have for it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from fhirqa.normalizer.vocabulary.codes import code_key
from fhirqa.normalizer.vocabulary.compiled import Sense, Vocabulary
from fhirqa.notes.rules import ALLERGEN, HISTORICAL, MODIFIERS, OTHER_PERSON
from fhirqa.overlap.matching.ends import Ends, ends_in
from fhirqa.overlap.matching.histories import RULES, Fact
from fhirqa.records.model.concept import Concept, code_of

_MODIFIED_NAMES = {MODIFIERS[name]: re.compile(pattern) for name, pattern in RULES["modified_names"].items()}
_NUMBER = re.compile(r"[<>≤≥=\s-]*\.?\d")


@dataclass(frozen=True, slots=True, eq=False)
class Meaning:
    """What is compared. `concept` has all its names, and `codes` all that it goes by.

    Meanings key many caches, so `Meanings` makes each once and they are told apart by identity.
    """

    code: str
    concept: Concept
    codes: frozenset[str]
    domain: str
    terms: str
    value: str = ""  # of a result, where it is part of the vector
    written: str = ""  # the words of a mention
    modifiers: int = 0  # of a mention's context, and those that the name shows, as "Family history of" does
    ends: Ends = frozenset()


class Meanings:
    """`is_plain`: names are taken as they are, as in the paper."""

    def __init__(self, vocabularies: Sequence[Vocabulary], is_plain: bool) -> None:
        self._vocabularies, self._is_plain = vocabularies, is_plain
        self._coded = lru_cache(1 << 15)(self._of_concept)
        self.written = lru_cache(1 << 16)(self._of_sense)

    def coded(self, fact: Fact) -> Meaning:
        # A test is the same test whatever its number, and most results have another.
        value = "" if not self._is_plain and _NUMBER.match(fact.value) else fact.value
        return self._coded(fact.concept, fact.domain, fact.terms, value, fact.is_about_relative)

    def _of_concept(self, concept: Concept, domain: str, terms: str, value: str, is_about_relative: bool) -> Meaning:
        is_result = terms == "observation" and concept.names
        others = () if is_result else (name for sense in self._known(concept) for name in sense.names)
        names = tuple(dict.fromkeys((*concept.names, *others)))
        if is_about_relative and names and not _MODIFIED_NAMES[OTHER_PERSON].match(names[0]):
            names = tuple(f"Family history of {name}" for name in names)
        named = replace(concept, names=names)
        modifiers = 0 if self._is_plain else OTHER_PERSON * is_about_relative | modifiers_in(named.name)
        codes = frozenset(() if is_about_relative else map(code_key, concept.codes))
        code, ends = (concept.codes or (concept.text_code,))[0], ends_in(" ".join((*names[:1], *concept.qualifiers)))
        return Meaning(code, named, codes, domain, terms, value, "", modifiers, ends)

    def _known(self, concept: Concept) -> list[Sense]:
        known = [sense for code in concept.codes for one in self._vocabularies for sense in one.coded(code)[:1]]
        if known or concept.names:
            return known
        # An ICD code with a seventh character, such as S52.501A.
        shorter = (code[:-cut] for code in concept.codes if code.startswith("icd10|") for cut in range(1, 5))
        return [sense for code in shorter for one in self._vocabularies for sense in one.coded(code)][:1]

    def _of_sense(
        self, sense: Sense, written: str, side: str | None, modifiers: int, ends: Ends = frozenset()
    ) -> Meaning:
        if modifiers & ALLERGEN and not self._is_plain:
            return _allergy_to(sense, written, modifiers & ~ALLERGEN)
        named = (other for one in self._vocabularies for name in (written, sense.name) for other in one.named(name))
        alike = (other for other in named if other.domain == sense.domain)
        codes = frozenset(code_key(code_of(one.system, one.code)) for one in (sense, *alike))
        concept = Concept((), sense.names, (side,) if side else ())
        terms = "immunization" if "vaccin" in sense.name.lower() else RULES["terms"][sense.domain]
        modifiers = modifiers & ~ALLERGEN | (0 if self._is_plain else modifiers_in(sense.name) & ~HISTORICAL)
        return Meaning(sense.id, concept, codes, sense.domain, terms, "", written, modifiers, ends)


def _allergy_to(allergen: Sense, written: str, modifiers: int) -> Meaning:
    concept = Concept(names=tuple(f"Allergy to {name}" for name in allergen.names))
    domain, terms = RULES["kinds"]["allergy"]
    code = f"text|{concept.name.lower()}"
    return Meaning(code, concept, frozenset(), domain, terms, "", f"allergy to {written}", modifiers)


def modifiers_in(name: str) -> int:
    return sum(bit for bit, pattern in _MODIFIED_NAMES.items() if pattern.search(name))


@lru_cache(maxsize=1 << 16)
def without_modifier(name: str) -> str:
    """ "Asthma" for "Family history of asthma"."""
    for pattern in _MODIFIED_NAMES.values():
        name = pattern.sub("", name, count=1) or name
    return name
