"""Which of a chart's concepts a question is about, given the kinds of record that its wording allows."""

from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache

from fhirqa.grammar.tree import Call, Form, Name, Text, nodes
from fhirqa.normalizer.linking.catalogue import Catalogue, Entry, Link
from fhirqa.normalizer.linking.profile import OPTIONAL, without_salts
from fhirqa.normalizer.linking.verify import MODIFIERS, Phrase, Verdict
from fhirqa.normalizer.text.words import word_set, words
from fhirqa.normalizer.vocabulary.terminology import FILES, terminology
from fhirqa.qa.answer import Abstention, Status
from fhirqa.qa.execution.operators.conditions import kinds_named
from fhirqa.qa.parsing.lexicon import Cue, lexicon
from fhirqa.qa.phrasing.records import listed
from fhirqa.records.model.chart import MEDICATIONS, RESULTS, Kind
from fhirqa.records.model.concept import Concept

_DOMAINS = {
    Kind.ORDER: "procedure",
    Kind.FAMILY_HISTORY: "condition",
    Kind.GOAL: "report",
    **dict.fromkeys(MEDICATIONS, "medication"),
}
SPECIMEN = "specimen|"
ASKED_FOR_BY_NAME = {Kind.ALLERGY, Kind.FAMILY_HISTORY, Kind.GOAL, Kind.ORDER}
_FILE_OF = {"report": "observation", "order": "medication", "care_plan": "procedure"}
_TESTING = word_set("test, antibody, antigen, screening, assay")
_OF_A_RESULT = word_set("positive, negative, reactive, status, last, latest, recent, what")
_DOSING = word_set("vaccine, dose, booster, series")
Cues = list[tuple[Cue, str]]


def entry_for(kind: Kind, concept: Concept, is_category: bool = False) -> Entry:
    return Entry(concept, _DOMAINS.get(kind, kind.value), kind.value, is_category)


def links_for(phrase: Phrase, spelling: str, classes: list[str], catalogue: Catalogue) -> list[Link]:
    """A name that the question spells out is linked, whatever the terms make of it."""
    links, spelled = catalogue.link(phrase), catalogue.spelled(spelling)
    specimens = [entry for entry in spelled if entry.concept.codes[:1] and entry.concept.codes[0].startswith(SPECIMEN)]
    if specimens and "microbiology" in classes:
        return [Link(entry, Verdict.SAME) for entry in specimens]
    # A specimen's name is not that of its tests: "urine" may mean many things.
    if "microbiology" not in classes:
        links = [
            link
            for link in links
            if not link.entry.concept.codes[:1]
            or not link.entry.concept.codes[0].startswith(SPECIMEN)
            or (link.entry in specimens and len(phrase.words) > 1)
        ]
    agreed = {link.entry for link in links if link.verdict >= Verdict.KIND}
    # Of one name in blood and in urine, the rules have already chosen.
    named = [
        entry
        for entry in spelled
        if entry not in specimens
        and (entry in agreed or not any(one.group == entry.group for one in agreed.intersection(spelled)))
    ]
    return [*(Link(entry, Verdict.SAME) for entry in named), *(link for link in links if link.entry not in named)]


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
    for bare in (
        phrase,
        without_salts(phrase) if terminology("medication").named(without_salts(phrase)) else phrase,
        [word for word in phrase if word not in OPTIONAL],
        [word for word in phrase if word not in OPTIONAL | MODIFIERS],
    ):
        if terminology().named(bare):
            return frozenset(file for file in FILES if terminology(file).named(bare))
    return frozenset()


def homes(phrase: Phrase) -> frozenset[Kind]:
    """The kinds of record that hold such a thing, where the terms tell."""
    return frozenset().union(*(lexicon().homes[file] for file in files_naming(phrase.words)))


def usual_kinds(phrase: Phrase, cues: Cues) -> frozenset[Kind]:
    """Where the thing belongs, rather than where a chart may also file it."""
    keyed = frozenset(cue.kinds[0] for cue, _ in cues if cue.firm)
    return keyed or frozenset().union(*map(kinds_named, files_naming(phrase.words)))


def is_within_reach(kind: Kind, phrase: Phrase, cues: Cues) -> bool:
    """Allergies, goals, orders and family history are meant only where the question says so."""
    is_named = any(cue.key and cue.kinds[0] is kind for cue, _ in cues)
    return kind not in ASKED_FOR_BY_NAME or is_named or (kind is Kind.ALLERGY and "allergi" in phrase.words)


def may_be(
    kind: Kind, phrase: Phrase, cues: Cues, written: frozenset[str] = frozenset(), is_same: bool = False
) -> bool:
    """Whether the question can be about a record of this kind, whose name has the `written` words."""
    at_home = homes(phrase)
    files = files_naming(phrase.words)
    for cue, text in cues:
        said_by_name = words("family" if cue.name == "family" else text)
        if kind in cue.kinds or (said_by_name and written.issuperset(said_by_name)):
            continue
        # "On potassium" is the drug. "Prescribed a colonoscopy" is loose wording, as no drug has that name.
        if cue.firm or (
            _FILE_OF.get(family_of(cue.kinds[0]), family_of(cue.kinds[0])) in files if files else not is_same
        ):
            return False
    if kind in ASKED_FOR_BY_NAME:
        return is_within_reach(kind, phrase, cues)
    cued = [cue.name for cue, _ in cues if kind in cue.kinds]
    # "Has she had hepatitis B?" is about the disease.
    if kind is Kind.IMMUNIZATION and (files - {"immunization"} or _names_a_disease(phrase)):
        return bool({"vaccine", "shot", "given", "taken"}.intersection(cued) or _DOSING & phrase.all_words)
    # A test for it does not answer "does she have hepatitis C?".
    is_test = kind in (Kind.PROCEDURE, *RESULTS) and _TESTING & written - phrase.all_words
    if is_test and "condition" in files and not cued and not _OF_A_RESULT & phrase.context:
        return False
    named_outright = {"tested", "microbiology", "visit", "plan", "vaccine"}.intersection(cued)
    return not at_home or kind in at_home or is_same or bool(named_outright)


def _is_disease(phrase: Phrase) -> bool:
    return files_naming(phrase.words) == {"condition"}


def _names_a_disease(phrase: Phrase) -> bool:
    return any(unit.terms for unit in terminology("condition").units(phrase.words))


def allowed(links: list[Link], phrase: Phrase, cues: Cues) -> list[Link]:
    def is_same(link: Link) -> bool:
        # "Fracture care" is not a fracture, though a question about plans may leave out "care".
        is_about_it = (
            kind_of(link) in (Kind.CARE_PLAN, Kind.ENCOUNTER) and not link.entry.profile.core <= phrase.all_words
        )
        return link.verdict is Verdict.SAME and not link.entry.is_category and not (is_about_it and _is_disease(phrase))

    def fits_cues(link: Link) -> bool:
        return all(kind_of(link) in cue.kinds for cue, _ in cues)

    kept = [link for link in links if may_be(kind_of(link), phrase, cues, link.entry.profile.written, is_same(link))]
    # Wording is taken loosely only where nothing fits it as it stands.
    return list(filter(fits_cues, kept)) if any(is_same(link) and fits_cues(link) for link in kept) else kept


def in_order(kinds: set[Kind], cues: Cues) -> tuple[Kind, ...]:
    preferred = [
        kind for cue, _ in sorted(cues, key=lambda pair: pair[0].name in ("medication", "doses")) for kind in cue.kinds
    ] + list(Kind)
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
    taken = {
        code
        for entry in catalogue.entries
        if entry.group in groups and entry.concept not in chosen
        for code in entry.concept.codes
    }
    return frozenset(
        next((code for code in concept.codes if code not in taken), concept.text_code) for concept in chosen
    )


def codes_in_form(form: Form, catalogue: Catalogue, text: str) -> frozenset[str]:
    """The codes for a phrase that a form has in quotes, among the kinds of record that the form names."""
    calls = [node for node in nodes(form) if isinstance(node, Call)]
    named = [call.arguments[1] for call in calls if call.operator == "of_kind"]
    kinds = kinds_named(" ".join(one.text for one in named if isinstance(one, Name | Text)))
    if any(call.operator == "has_family_history" for call in calls):
        kinds |= {Kind.FAMILY_HISTORY}
    phrase = Phrase(words(text))
    links = catalogue.link(phrase)
    links = [link for link in links if kind_of(link) in kinds] if kinds else allowed(links, phrase, [])
    sure = [link for link in links if link.verdict >= Verdict.CONTAINS]
    if not sure and (doubts := [link.entry for link in links if link.verdict >= Verdict.DOUBTFUL]):
        raise in_doubt(text, doubts)
    return codes_for(sure, catalogue)


def in_doubt(phrase: str, entries: list[Entry]) -> Abstention:
    names = tuple(dict.fromkeys(entry.concept.name for entry in sorted(entries, key=lambda one: not one.concept.names)))
    text = f'Nothing is recorded as "{phrase}", but the chart does not rule out that this is meant: {listed(names)}.'
    return Abstention(Status.AMBIGUOUS, text, choices=names)
