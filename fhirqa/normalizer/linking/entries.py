"""A concept that a phrase may link to, and a link to it."""

from dataclasses import dataclass
from functools import cached_property

from fhirqa.normalizer.linking.profile import DRUG_DOMAINS, Profile, profile
from fhirqa.normalizer.linking.verify import Phrase, Verdict, verify
from fhirqa.normalizer.text.words import word_set, words
from fhirqa.normalizer.vocabulary.codes import ICD, code_key
from fhirqa.normalizer.vocabulary.terminology import terminology
from fhirqa.records.model.concept import Concept

_VACCINE = word_set("vaccine, vac")


@dataclass(frozen=True)
class Entry:
    """What is worked out from one stays with it, so charts that share a concept should share its entry."""

    concept: Concept
    domain: str
    group: str = ""  # the caller's own label
    is_category: bool = False  # a wider thing that some record also is

    def __hash__(self) -> int:
        return hash((self.concept.codes, self.concept.names))  # in half the time of hashing every field

    @cached_property
    def read_as(self) -> str:
        """The domain whose terms fit it: hospitals order vaccines as drugs, and a report may be of one test."""
        if (
            self.domain == "report"
            and (test := profile(self.concept, "observation")).own_terms
            and not test.unexplained
        ):
            return "observation"
        is_vaccine = self.domain == "medication" and not _VACCINE.isdisjoint(words(self.concept.name))
        return "immunization" if is_vaccine else self.domain

    @cached_property
    def profile(self) -> Profile:
        return profile(self.concept, self.read_as)

    @cached_property
    def keys(self) -> tuple[str, ...]:
        """The words and terms by which it is retrieved."""
        return tuple(self.profile.words | self.profile.terms | self.profile.cause_terms)

    @cached_property
    def needs_vocabulary(self) -> bool:
        """Whether the default vocabulary may know more of it than the terms do."""
        if self.domain in DRUG_DOMAINS:
            return bool(self.concept.names) and not self.profile.own_terms
        return any(code_key(code).partition("|")[0] in ICD for code in self.concept.codes)

    def verdict(self, phrase: Phrase) -> Verdict:
        verdict = verify(phrase, self.profile, self.read_as)
        if self.domain == "medication" != self.read_as and _VACCINE.isdisjoint(phrase.all_words):
            return min(verdict, Verdict.DIFFERENT) if terminology("condition").named(phrase.words) else verdict
        return verdict


@dataclass(frozen=True, slots=True)
class Link:
    entry: Entry
    verdict: Verdict
    is_substitute: bool = False  # it is linked only where the catalogue has nothing better in its domain
