"""What a concept's names and codes say, worked out once so that verifying is set arithmetic."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from fhirqa.normalizer.linking.specimens import specimen_in, words_for
from fhirqa.normalizer.text.words import NEGATED, RULES, TOKEN, fold, stem, word_set, words
from fhirqa.normalizer.vocabulary.terminology import Terminology, terminology
from fhirqa.package_data import phrases
from fhirqa.records.model.concept import Concept

# A domain is a sort of concept with its own terms. The first file is its own.
DOMAINS = {
    "condition": ("condition", "procedure"),
    "observation": ("observation",),
    "report": ("observation", "procedure"),
    "procedure": ("procedure", "observation", "device"),
    "medication": ("medication",),
    "immunization": ("immunization",),
    "allergy": ("allergy", "medication"),
    "encounter": ("encounter", "condition"),
    "care_plan": ("procedure", "condition"),
    "device": ("device",),
    "person": ("person",),
}
DRUG_DOMAINS = ("medication", "allergy")
HARMLESS = word_set(RULES["verify"]["harmless"])
OPTIONAL = word_set(RULES["verify"]["optional"])
SALTS = word_set(RULES["verify"]["salts"])

_NONE = frozenset[str]()
_UNSPECIFIED = word_set("unspecified, nos, uncomplicated, other")
_DRUG_STEMS = {name: re.compile(pattern) for name, pattern in RULES["drug_stems"].items()}
_OUTPUT = stem("output")
_CAUSE = re.compile(r"\b(?:" + "|".join(phrases(RULES["clauses"]["cause"])) + r")\b")
_BESIDE = re.compile(r"\b(?:" + "|".join(phrases(RULES["clauses"]["beside"])) + r")\b| / |;")
_PROPERTY = re.compile(r"\[[^\]]*\]|\bby\b.*|platelet[ -]poor")
_ASIDE = re.compile(r"\([^)]*\)")
_STRENGTH = re.compile(r"[\d.,/]+\s*(?:%|(?:mg|mcg|g|ml|unt|units?|meq|hr|actuat|day)\b(?:/\w+)?)")


def terms_of(domain: str) -> Terminology:
    return terminology(*DOMAINS[domain])


@dataclass(frozen=True, slots=True)
class Profile:
    words: frozenset[str]  # of every name and qualifier, and of its terms' first names
    core: frozenset[str]  # of the thing itself, as its shortest name gives it
    written: frozenset[str]  # of the names and qualifiers only
    own_terms: frozenset[str]
    terms: frozenset[str]  # with every term of which it is a kind
    cause_words: frozenset[str] = frozenset()
    cause_terms: frozenset[str] = frozenset()
    unlike: frozenset[str] = frozenset()
    unexplained: frozenset[str] = frozenset()  # words of the core beyond its terms
    ingredients: int = 1
    specimen: str = ""


def without_salts(drug: tuple[str, ...]) -> tuple[str, ...]:
    """ "Losartan potassium" is no potassium, though "potassium chloride" is."""
    named = [word for word in drug if not word[0].isdigit()]
    return drug if not named or named[0] in SALTS else tuple(word for word in drug if word not in SALTS)


@lru_cache(maxsize=1 << 15)
def profile(concept: Concept, domain: str) -> Profile:
    return _test_profile(concept) if domain == "observation" else _general_profile(concept, domain)


def _general_profile(concept: Concept, domain: str) -> Profile:
    known = terms_of(domain)
    qualifiers = frozenset(word for text in concept.qualifiers for word in words(text))
    names = [_read_name(name, qualifiers, domain) for name in concept.names]
    certain = known.coded(concept.codes).union(*(name.certain for name in names))
    own = (_NONE.union(*(name.terms for name in names)) or _guessed_terms(concept, domain)) | certain
    # Each part of a combination counts: "diabetes with diabetic neuropathy" is diabetes too.
    unlike = frozenset(other for term in own for other in known.unlike.get(term, ())) - known.with_ancestors(certain)
    own -= unlike
    written = qualifiers.union(*map(words, concept.names))
    is_drug_allergy = domain == "allergy" and any(terms_of("medication").named(words(term)) for term in own)
    cores, causes = [name.core for name in names], _NONE.union(*(name.causes for name in names))
    core = min(cores, key=len, default=_NONE)
    unexplained = core.difference(OPTIONAL, _UNSPECIFIED, *(name.explained for name in names))
    most_specific = own - known.with_ancestors(known.parents(own))
    return Profile(
        words=written.union(*map(words, most_specific)),
        core=core,
        written=written,
        own_terms=most_specific,
        terms=known.with_ancestors([*own, *["drug allergy"] * is_drug_allergy]) - unlike,
        cause_words=causes.difference(*cores),
        cause_terms=known.with_ancestors(term for unit in known.within(causes) for term in unit.terms),
        unlike=unlike,
        unexplained=unexplained - {stem("allergy")} if domain == "allergy" else unexplained,
        ingredients=max((name.clauses for name in names), default=1) if domain == "medication" else 1,
    )


class _Name(NamedTuple):
    """What one of a concept's names says."""

    core: frozenset[str]
    causes: frozenset[str]  # the words after "due to" and the like
    terms: set[str]
    certain: frozenset[str]  # the terms that a whole clause names, of several
    explained: set[str]  # the words of its terms
    clauses: int


def _read_name(name: str, qualifiers: frozenset[str], domain: str) -> _Name:
    known, is_drug = terms_of(domain), domain in DRUG_DOMAINS
    head, *tails = _CAUSE.split(fold(name))
    clauses = [without_salts(words(_STRENGTH.sub(" ", one))) if is_drug else words(one) for one in _BESIDE.split(head)]
    core = _NONE.union(*clauses)
    terms = set(_named_whole(name, core, known))
    explained = set(core if terms else ())
    # Ingredients name a combination together; the clauses of a diagnosis stand apart.
    for clause in [core] if is_drug else map(qualifiers.union, clauses):
        for unit in known.within(clause):
            terms |= unit.terms
            explained.update(unit.words)
    if is_drug and "%" in name:
        terms |= _solutions(name, known)
    certain = _NONE.union(*map(known.named, clauses)) if len(clauses) > 1 and not is_drug else _NONE
    return _Name(core, _NONE.union(*map(words, tails)), terms, certain, explained, len(clauses))


def _named_whole(name: str, core: frozenset[str], known: Terminology) -> frozenset[str]:
    affirmed = {word for word in core - OPTIONAL - _UNSPECIFIED if not word.startswith(NEGATED)}
    return known.named(words(name)) or known.named(core - OPTIONAL) or known.named(affirmed)


def _solutions(name: str, known: Terminology) -> set[str]:
    """Some are named by their strength."""
    units = known.within(frozenset(words(name)))
    return {term for unit in units if any(word[0].isdigit() for word in unit.words) for term in unit.terms}


def _guessed_terms(concept: Concept, domain: str) -> frozenset[str]:
    """Where no name has a term: a drug's class by its stem, or a local code that is a name, such as TPN."""
    terms = frozenset(_classes_by_stem(concept.name) if domain == "medication" else ())
    codes = concept.codes if domain in DRUG_DOMAINS and not concept.names else ()
    return terms.union(*(terms_of(domain).named(words(code.rpartition("|")[2])) for code in codes))


def _classes_by_stem(drug: str) -> set[str]:
    return {name for word in TOKEN.findall(fold(drug)) for name, own in _DRUG_STEMS.items() if own.search(word)}


def _test_profile(concept: Concept) -> Profile:
    """A test is one term, the one that explains most of its name: hemoglobin A1c is not also hemoglobin."""
    known = terms_of("observation")
    qualifiers = frozenset(word for text in concept.qualifiers for word in words(text))
    written = qualifiers.union(*(words(re.sub("(?i)platelet[ -]poor", "", name)) for name in concept.names))
    readings = []
    for name in concept.names:
        bare = _PROPERTY.sub(" ", fold(name))
        core = frozenset(words(_ASIDE.sub(" ", bare))) or frozenset(words(name))
        clause = core | qualifiers
        options = [(frozenset(unit.words), unit.terms) for unit in known.within(clause)]
        for whole in (frozenset(words(name)), frozenset(words(bare)), core, core - HARMLESS):
            options += [(whole, terms)] if (terms := known.named(whole)) else []
        named, terms = max(
            options,
            key=lambda option: (len(option[0] - HARMLESS), len(option[0]), len(option[0] & core), sorted(option[1])),
            default=(frozenset[str](), frozenset[str]()),
        )
        synonyms = [unit.words for unit in known.within(clause) if unit.terms & terms]
        readings.append((core, terms, len(named - HARMLESS), (core - named - HARMLESS).difference(*synonyms)))
    core, own, _, unexplained = max(
        readings, key=lambda reading: (reading[2], -len(reading[3])), default=(written, frozenset[str](), 0, written)
    )
    # The code settles what a short display leaves open, unless the two name different things.
    coded = known.coded(concept.codes)
    if coded and (
        not own or any(written.intersection(words(term)) for term in coded) or own & known.with_ancestors(coded)
    ):
        own, unexplained = (own if coded <= known.with_ancestors(own) else coded), frozenset()
    specimen = specimen_in(qualifiers) or specimen_in(written)
    # A record that is filed as an output is one, wherever it was collected.
    is_output = _OUTPUT in qualifiers and "fluid output" in known.with_ancestors(own)
    return Profile(
        words=written.union(words_for(specimen), *map(words, own)),
        core=core,
        written=written,
        own_terms=own,
        terms=known.with_ancestors(own),
        unexplained=frozenset() if is_output else unexplained - words_for(specimen),
        specimen=specimen,
    )
