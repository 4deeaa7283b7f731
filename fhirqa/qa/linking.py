"""Which of a chart's concepts a question is about, given the kinds of record that its wording allows."""

from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache

from fhirqa.normalizer.catalogue import Catalogue, Entry, Link
from fhirqa.normalizer.terminology import FILES, terminology
from fhirqa.normalizer.verify import MODIFIERS, OPTIONAL, Phrase, Verdict
from fhirqa.normalizer.words import words
from fhirqa.qa.lexicon import Cue, lexicon
from fhirqa.records.chart import MEDICATIONS, Chart, Kind
from fhirqa.records.concept import Concept

_DOMAINS = {
    Kind.ORDER: "procedure",
    Kind.FAMILY_HISTORY: "condition",
    Kind.GOAL: "report",
    **dict.fromkeys(MEDICATIONS, "medication"),
}
_BEHIND_A_KEY = {Kind.ALLERGY, Kind.FAMILY_HISTORY, Kind.GOAL, Kind.ORDER}
Cues = list[tuple[Cue, str]]


def entry_for(kind: Kind, concept: Concept, is_category: bool = False) -> Entry:
    return Entry(concept, _DOMAINS.get(kind, kind.value), kind.value, is_category)


def catalogue_of(chart: Chart) -> Catalogue:
    return Catalogue(
        entry_for(event.kind, concept, is_category=concept is not event.concept) for event in chart.events for concept in event.concepts
    )


def kind_of(link: Link) -> Kind:
    return Kind(link.entry.group)


def family_of(kind: Kind) -> str:
    return "medication" if kind in MEDICATIONS else kind.value


@dataclass(frozen=True, slots=True)
class Option:
    """One family of records that the question may be about. With no links, it is about all of them."""

    kinds: tuple[Kind, ...]  # the likeliest first
    links: tuple[Link, ...] = ()

    @property
    def family(self) -> str:
        return family_of(self.kinds[0])


@lru_cache(maxsize=4096)
def files_naming(phrase: tuple[str, ...]) -> frozenset[str]:
    """The term files that know the phrase, with or without its modifiers."""
    for bare in (phrase, [word for word in phrase if word not in OPTIONAL], [word for word in phrase if word not in OPTIONAL | MODIFIERS]):
        if terminology().named(bare):
            return frozenset(file for file in FILES if terminology(file).named(bare))
    return frozenset()


def homes(phrase: Phrase) -> frozenset[Kind]:
    """The kinds of record that hold such a thing, where the terms tell."""
    return frozenset().union(*(lexicon().homes[file] for file in files_naming(phrase.words)))


def may_be(kind: Kind, phrase: Phrase, cues: Cues, written: frozenset[str] = frozenset(), is_same: bool = False) -> bool:
    """Whether the question can be about a record of this kind, whose name has the `written` words."""
    at_home = homes(phrase)
    files = files_naming(phrase.words)
    for cue, text in cues:
        if kind in cue.kinds or (words(text) and written.issuperset(words(text))):
            continue
        # "On potassium" is the drug. "Prescribed a colonoscopy" is loose wording, as no drug has that name.
        if cue.firm or (not at_home.isdisjoint(cue.kinds) if at_home else not is_same):
            return False
    if kind in _BEHIND_A_KEY:
        return any(cue.key and cue.kinds[0] is kind for cue, _ in cues) or (kind is Kind.ALLERGY and "allergi" in phrase.words)
    cued = [cue.name for cue, _ in cues if kind in cue.kinds]
    if kind is Kind.IMMUNIZATION and files - {"immunization"}:
        return bool({"vaccine", "shot", "given", "taken"}.intersection(cued)) or "dose" in phrase.context
    named_outright = {"tested", "visit", "plan", "vaccine"}.intersection(cued)
    return not at_home or kind in at_home or is_same or bool(named_outright)


def allowed(links: list[Link], phrase: Phrase, cues: Cues) -> list[Link]:
    return [
        link
        for link in links
        if may_be(kind_of(link), phrase, cues, link.entry.profile.written, link.verdict is Verdict.SAME and not link.entry.is_category)
    ]


def in_order(kinds: set[Kind], cues: Cues) -> tuple[Kind, ...]:
    preferred = [kind for cue, _ in sorted(cues, key=lambda pair: pair[0].name == "medication") for kind in cue.kinds] + list(Kind)
    return tuple(sorted(kinds, key=preferred.index))


def options(links: list[Link], cues: Cues) -> list[Option]:
    by_family: dict[str, list[Link]] = defaultdict(list)
    for link in links:
        if link.verdict >= Verdict.PAST:
            by_family[family_of(kind_of(link))].append(link)
    return [Option(in_order(set(map(kind_of, found)), cues), tuple(found)) for found in by_family.values()]


def codes_for(links: list[Link], catalogue: Catalogue) -> frozenset[str]:
    """For each linked concept, a code that brings in no other record of those kinds."""
    chosen = {link.entry.concept for link in links}
    groups = {link.entry.group for link in links}
    taken = {code for entry in catalogue.entries if entry.group in groups and entry.concept not in chosen for code in entry.concept.codes}
    return frozenset(next((code for code in concept.codes if code not in taken), concept.text_code) for concept in chosen)
