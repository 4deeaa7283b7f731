"""All the ways in which a note may name what a question does."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple

from fhirqa.normalizer.linking.profile import without_salts
from fhirqa.normalizer.linking.verify import Phrase
from fhirqa.normalizer.text.wordforms import LISTS
from fhirqa.normalizer.text.words import words
from fhirqa.normalizer.vocabulary.compiled import Domain
from fhirqa.normalizer.vocabulary.sources import VocabularySources
from fhirqa.normalizer.vocabulary.terminology import Term, read_terms, terminology
from fhirqa.package_data import phrases
from fhirqa.qa.from_notes.lexicon import (
    RULES,
    Category,
    Keys,
    as_listed,
    keys_of,
    kinds_of,
    listed,
    same_wordings,
    stems_of,
    word_classes,
    words_in,
)

Slot = frozenset[Keys]  # any of these runs of words
Wording = tuple[Slot, ...]  # all of these, near each other. With none, the words may be left out

# The term files of a category, the likeliest first, and the family of mentions that each file's terms are found in.
_FILES = {
    Category.FINDING: ("condition", "observation", "procedure", "device"),
    Category.DRUG: ("medication",),
    Category.ALLERGEN: ("allergy", "medication", "condition"),
    Category.PROCEDURE: ("procedure", "observation", "device", "encounter"),
    Category.VACCINE: ("immunization",),
    Category.HABIT: (),
    Category.UNKNOWN: ("condition", "procedure", "observation", "device"),
}
FAMILIES = {"medication": "drug", "allergy": "drug", "immunization": "vaccine"}
ANY = "*"  # in place of a term: every mention of the family
_MOST_KINDS = 40  # whose names are looked for as words. Those of a wider term are left to the extractor
_LONGEST_NAME = 12
_AMBIGUOUS_LENGTH = 2  # so short a name is left to the extractor, which weighs its meanings


def concept_key(domain: str, name: str) -> str:
    return f"{FAMILIES.get(domain, '')}:{name}"


@dataclass(frozen=True, eq=False)
class Piece:
    """Some words of the name, from `first` up to `end`. A mention with one of the `concepts` may stand for them."""

    first: int
    end: int
    wordings: tuple[Wording, ...]
    concepts: Mapping[str, Phrase | None] = field(default_factory=dict)  # each with what it is verified against
    narrower: frozenset[Wording | str] = frozenset()  # the wordings and concepts that are only kinds of it

    def fitting(self, keys: frozenset[str]) -> list[Wording]:
        return [one for one in self.wordings if all(any(map(keys.issuperset, slot)) for slot in one)]


@dataclass(frozen=True, eq=False)
class Sought:
    """A note names it if it has pieces that follow on from each other, from 0 to `length`."""

    category: Category
    length: int
    pieces: tuple[Piece, ...]
    is_placed: bool = False  # the question names a side or a part of the body, which a label may give
    stems: Keys = ()  # of the name as it was asked

    @cached_property
    def keys(self) -> frozenset[str]:
        """Every key that may play a part."""
        slots = {slot for piece in self.pieces for wording in piece.wordings for slot in wording}
        concepts = (key for piece in self.pieces for key in piece.concepts)
        return frozenset([*(key for slot in slots for run in slot for key in run), *concepts])

    def may_be_in(self, keys: frozenset[str]) -> bool:
        return _may_be_in(self, keys & self.keys)


@lru_cache(maxsize=4096)
def _may_be_in(sought: Sought, keys: frozenset[str]) -> bool:
    reached = {0}
    for piece in sought.pieces:
        if (
            piece.first in reached
            and piece.end not in reached
            and (piece.concepts.keys() & keys or piece.fitting(keys))
        ):
            reached.add(piece.end)
    return bool(keys) and sought.length in reached


@lru_cache(maxsize=256)
def sought_for(
    name: str, category: Category, sources: VocabularySources | None, respelled: tuple[tuple[str, str], ...] = ()
) -> Sought:
    """With no `sources`, only words and the package's terms are looked for."""
    found = words_in(name)[:_LONGEST_NAME]
    tokens = [name[one.start : one.end] for one in found]
    pieces = [
        _piece(first, end, name[found[first].start : found[end - 1].end], category, sources, dict(respelled))
        for first in range(len(found))
        for end in range(first + 1, len(found) + 1)
    ]
    pieces += [Piece(at, at + 1, ((),)) for at in _optional(tokens, category)]
    pieces += _denials_of_all(name, len(found)) if category is Category.ALLERGEN else []
    useful = (one for one in pieces if one.wordings or one.concepts)
    is_placed = any(word_classes().get(one.keys[0]) in ("S", "B") for one in found)
    return Sought(category, len(found), tuple(sorted(useful, key=lambda one: one.first)), is_placed, stems_of(name))


def any_of(category: Category, domain: str) -> Sought:
    """Whatever the extractor finds of a domain."""
    pieces = [Piece(0, 1, (), {(key := concept_key(domain, ANY + domain)): None}, frozenset({key}))]
    if category is Category.ALLERGEN:
        allergens = tuple(map(_wording, _names(read_terms("allergy"))))
        pieces += [*_denials_of_all("drug", 1), Piece(0, 1, allergens, narrower=frozenset(allergens))]
    return Sought(category, 1, tuple(pieces))


def _optional(tokens: Sequence[str], category: Category) -> list[int]:
    """The places of the words that may be left out, provided that the rest is more than a part of the body."""
    stems = [stems_of(one)[0] if stems_of(one) else one for one in tokens]
    said_by_category = listed(category) if category is Category.VACCINE else frozenset()
    optional = listed("optional") | said_by_category | (listed("allergy") if category is Category.ALLERGEN else set())
    rest = [one for one in stems if one not in optional and word_classes().get(one) not in ("S", "B", "Q")]
    is_whole = bool(terminology().named(words(" ".join(tokens)))) and category is Category.FINDING
    return [at for at, one in enumerate(stems) if one in optional] if rest and not is_whole else []


def _denials_of_all(name: str, length: int) -> list[Piece]:
    is_a_drug = "drug" in name or terminology("medication").named(set(words(name)) - listed("allergy"))
    denials = phrases(RULES["no_allergies"]) + (phrases(RULES["no_drug_allergies"]) if is_a_drug else [])
    return [Piece(0, length, ((frozenset(map(keys_of, denials)),),))]


def _piece(
    first: int, end: int, text: str, category: Category, sources: VocabularySources | None, respelled: Mapping[str, str]
) -> Piece:
    texts = [text, *filter(None, [respelled.get(text.lower())])]
    known = [stems for one in texts for stems in as_listed(stems_of(one))]
    same = [other for one in known for other in same_wordings(one)]
    kinds = [other for one in known for other in kinds_of(one)]
    wider = {key: phrase for one in kinds for key, phrase in _concepts(_terms_named(one, category)).items()}
    named = next(filter(None, (_terms_named(one, category) for one in (*texts, *same))), None)
    concepts = _concepts(named)
    if named:
        same, kinds = same + _own_names(named.file, named.terms), kinds + _names_of_kinds(named.file, named.terms)
    elif sources and category is not Category.HABIT:
        concepts = dict.fromkeys(_senses_named(text, category, sources))
    own, narrower = _wordings(same, map(_own_keys, texts if end == first + 1 else ())), _wordings(kinds, ())
    only_kinds = frozenset[Wording | str]([*narrower, *wider]).difference(own, concepts)
    return Piece(first, end, (*own, *narrower), wider | concepts, only_kinds)


def _wordings(names: list[str], own: Iterable[Keys]) -> list[Wording]:
    alone = frozenset([*own, *(keys for one in names if len(keys := keys_of(one)) == 1)])
    return [*[(alone,)] * bool(alone), *dict.fromkeys(_wording(one) for one in names if len(keys_of(one)) > 1)]


def _own_keys(token: str) -> Keys:
    """People type acronyms in any case, but "AS" and "ALL" are no everyday words."""
    is_everyday = token.isupper() and token.lower() in LISTS["everyday"]
    return keys_of(token) if is_everyday else stems_of(token) or (token.lower(),)


class _Named(NamedTuple):
    file: str
    terms: frozenset[str]
    phrase: Phrase


def _terms_named(text: str, category: Category) -> _Named | None:
    for file in _FILES[category]:
        own = without_salts(words(text)) if file == "medication" else words(text)
        if terms := terminology(file).named(words(text)) or terminology(file).named(own):
            # "Trouble sleeping" has the stems of "sleep disorder" too.
            spelled = (one.name for one in read_terms(file) if one.name in terms and text.lower() in one.names)
            return _Named(file, frozenset(spelled) or terms, Phrase(words(text)))
    return None


def _concepts(named: _Named | None) -> dict[str, Phrase | None]:
    return {concept_key(named.file, term): named.phrase for term in named.terms} if named else {}


def _senses_named(text: str, category: Category, sources: VocabularySources) -> Iterator[str]:
    is_a_drug = category in (Category.DRUG, Category.ALLERGEN)
    for vocabulary in sources.all:
        for sense, is_name in vocabulary.meant_by(words(text)):
            if (sense.domain is Domain.DRUG) == is_a_drug and (is_name or is_a_drug):
                yield concept_key("medication" if is_a_drug else "", sense.id)


def _own_names(file: str, terms: frozenset[str]) -> list[str]:
    return _names(one for one in read_terms(file) if one.name in terms)


@lru_cache(maxsize=1024)
def _names_of_kinds(file: str, terms: frozenset[str]) -> list[str]:
    known = terminology(file)
    under = [one for one in read_terms(file) if one.name not in terms and terms & known.with_ancestors([one.name])]
    return _names(under) if len(under) <= _MOST_KINDS else []


def _names(terms: Iterable[Term]) -> list[str]:
    """One word that names a term only as a whole question, as "cold" does, is something else in running text."""
    names = (name for one in terms for name in one.names if name[0] != "~" or " " in name or name.isupper())
    return [own for name in names if len(own := name.removeprefix("~")) > _AMBIGUOUS_LENGTH]


@lru_cache(maxsize=1 << 14)
def _wording(name: str) -> Wording:
    keys = keys_of(name)
    if " " not in name:
        return (frozenset([keys]),)
    others = ([*same_wordings((key,)), *kinds_of((key,))] if keys[1:] else [] for key in keys)
    return tuple(frozenset([(key,), *map(keys_of, own)]) for key, own in zip(keys, others, strict=True))
