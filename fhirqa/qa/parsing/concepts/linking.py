"""Which of a chart's concepts a name means, given the kinds of record that the question allows."""

from collections.abc import Sequence
from functools import cache, lru_cache

from fhirqa.grammar.tree import Call, Form, Lambda, Name, Text, nodes
from fhirqa.normalizer.linking.catalogue import Catalogue, Entry, Link
from fhirqa.normalizer.linking.profile import OPTIONAL, without_salts
from fhirqa.normalizer.linking.verify import MODIFIERS, Phrase, Verdict
from fhirqa.normalizer.text.words import word_set, words
from fhirqa.normalizer.vocabulary.terminology import FILES, terminology
from fhirqa.qa.answer import Abstention, Status
from fhirqa.qa.execution.operators.conditions import kinds_named
from fhirqa.qa.execution.views import SPECIMEN
from fhirqa.qa.parsing.concepts.mentions import NamedThing
from fhirqa.qa.parsing.roles import NAMES, Cue
from fhirqa.qa.parsing.wording import WORDING
from fhirqa.qa.phrasing.records import listed
from fhirqa.records.model.chart import MEDICATIONS, RESULTS, Kind
from fhirqa.records.model.concept import Concept

ASKED_FOR_BY_NAME = frozenset({Kind.ALLERGY, Kind.FAMILY_HISTORY, Kind.GOAL, Kind.ORDER})
_TESTING = word_set("test, antibody, antigen, screening, assay")
_DOSING = word_set("vaccine, dose, booster, series")
_MOST_CHOICES = 5


def links_for(thing: NamedThing, catalogue: Catalogue) -> list[Link]:
    """A name that the question spells out is linked, whatever the terms make of it."""
    links, spelled = catalogue.link(thing.phrase), catalogue.spelled(" ".join(thing.tokens))
    specimens = [entry for entry in spelled if _is_a_specimen(Link(entry, Verdict.SAME))]
    is_of_a_culture = "any_culture" in thing.cue_roles
    if specimens and is_of_a_culture:
        return [Link(entry, Verdict.SAME) for entry in specimens]
    # A specimen's name is not that of its tests: "urine" may mean many things.
    if not is_of_a_culture:
        is_a_test = len(thing.phrase.words) > 1
        links = [link for link in links if not _is_a_specimen(link) or (link.entry in specimens and is_a_test)]
    named = [entry for entry in _meant_of(spelled, links) if entry not in specimens]
    return [*(Link(entry, Verdict.SAME) for entry in named), *(link for link in links if link.entry not in named)]


def _meant_of(spelled: list[Entry], links: list[Link]) -> list[Entry]:
    """Of one name in blood and in urine, the rules have already chosen."""
    if any(link.verdict is Verdict.SAME and kind_of(link) in RESULTS for link in links):
        spelled = [entry for entry in spelled if Link(entry, Verdict.DIFFERENT) not in links]
    agreed = {link.entry for link in links if link.verdict >= Verdict.KIND}.intersection(spelled)
    return [entry for entry in spelled if entry in agreed or not any(one.group == entry.group for one in agreed)]


def is_charted(name: str, catalogue: Catalogue) -> bool:
    return any(link.verdict >= Verdict.KIND for link in catalogue.link(Phrase(words(name))))


def tests_for(thing: NamedThing, retrieved: Sequence[Link]) -> list[Link]:
    """The tests whose names hold that of the disease."""
    names = [frozenset(words(term)) for term in terminology("condition").named(thing.phrase.words)]
    return [
        Link(link.entry, Verdict.KIND)
        for link in retrieved
        if kind_of(link) in (Kind.PROCEDURE, *RESULTS)
        and _TESTING & (written := link.entry.profile.written)
        and any(name <= written for name in names)
    ]


def _is_a_specimen(link: Link) -> bool:
    return any(code.startswith(SPECIMEN) for code in link.entry.concept.codes[:1])


def kind_of(link: Link) -> Kind:
    return Kind(link.entry.group)


def family_of(kind: Kind) -> str:
    return "medication" if kind in MEDICATIONS else kind.value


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


@cache
def _homes_of(file: str) -> frozenset[Kind]:
    return kinds_named(WORDING["homes"][file])


def homes(phrase: Phrase) -> frozenset[Kind]:
    """The kinds of record that hold such a thing, where the terms tell."""
    return frozenset().union(*map(_homes_of, files_naming(phrase.words)))


def usual_kinds(thing: NamedThing) -> frozenset[Kind]:
    """Where the thing belongs, rather than where a chart may also file it."""
    keyed = frozenset(cue.kinds[0] for cue in thing.cues if cue.firm)
    return keyed or frozenset().union(*map(kinds_named, files_naming(thing.phrase.words)))


def is_within_reach(kind: Kind, thing: NamedThing) -> bool:
    """Allergies, goals, orders and family history are meant only where the question says so."""
    is_named = any(cue.kinds[0] is kind for cue in thing.cues)
    return kind not in ASKED_FOR_BY_NAME or is_named or (kind is Kind.ALLERGY and "allergi" in thing.phrase.words)


def may_be(kind: Kind, thing: NamedThing, written: frozenset[str] = frozenset(), is_same: bool = False) -> bool:
    """Whether the thing can be a record of this kind, whose name has the `written` words."""
    phrase = thing.phrase
    if any(_rules_out(cue, kind, written, is_same) for cue in thing.cues):
        return False
    if kind in ASKED_FOR_BY_NAME:
        return is_within_reach(kind, thing)
    if _mixes_drug_and_level(kind, thing) or _is_only_about_it(kind, thing, written, is_same):
        return False
    is_cued = any(kind in cue.kinds for cue in thing.cues if cue.firm or cue.within)
    # "Has she had hepatitis B?" is about the disease.
    if kind is Kind.IMMUNIZATION and (files_naming(phrase.words) - {"immunization"} or _names_a_disease(phrase)):
        return is_cued or _is_given(thing) or bool(_DOSING & phrase.all_words)
    is_a_test = thing.role in ("test", "germ") and kind in (Kind.PROCEDURE, *RESULTS)
    return not homes(phrase) or kind in homes(phrase) or is_same or is_cued or is_a_test


def _rules_out(cue: Cue, kind: Kind, written: frozenset[str], is_same: bool) -> bool:
    # A problem list may hold "Family history of gout" or "Allergy to latex".
    said_by_name = words(cue.says)
    is_said = bool(said_by_name) and written.issuperset(said_by_name)
    return kind not in cue.kinds and not is_said and (cue.firm or (bool(cue.within) and not is_same))


def _is_given(thing: NamedThing) -> bool:
    return not thing.cue_roles.isdisjoint({"given", "prescribed", "dispensed", "any_drug"})


def _mixes_drug_and_level(kind: Kind, thing: NamedThing) -> bool:
    """ "What is her potassium?" asks for a level, whatever tablets she takes, and "is she on potassium?" for none."""
    if thing.role == "test":
        return kind in MEDICATIONS and not _is_given(thing)
    is_a_drug = thing.role == "drug" or (_is_given(thing) and "medication" in files_naming(thing.phrase.words))
    return kind in RESULTS and is_a_drug


def _is_only_about_it(kind: Kind, thing: NamedThing, written: frozenset[str], is_same: bool) -> bool:
    """Whether such a record could bear the thing's name, and still be something else."""
    if kind is Kind.CONDITION:  # a disease is not the test for it
        is_a_test = thing.role == "test" and not is_same and "condition" not in files_naming(thing.phrase.words)
        return is_a_test or (thing.role in ("test", "procedure") and "screen" in thing.context - written)
    if kind is Kind.CARE_PLAN:  # a plan of care is no visit
        return thing.role == "visit" or "any_visit" in thing.cue_roles
    if kind is Kind.PROCEDURE and thing.role == "drug":  # to put a drug in is not to prescribe it
        return "prescribed" in thing.cue_roles
    # A test for it does not answer "does she have hepatitis C?".
    is_a_test = kind in (Kind.PROCEDURE, *RESULTS) and bool(_TESTING & written - thing.phrase.all_words)
    return is_a_test and thing.role == "problem"


def _names_a_disease(phrase: Phrase) -> bool:
    return any(unit.terms for unit in terminology("condition").units(phrase.words))


def allowed(links: list[Link], thing: NamedThing) -> list[Link]:
    phrase = thing.phrase

    def is_same(link: Link) -> bool:
        # "Fracture care" is not a fracture, though a question about plans may leave out "care".
        is_care = kind_of(link) in (Kind.CARE_PLAN, Kind.ENCOUNTER) and not link.entry.profile.core <= phrase.all_words
        is_about_it = is_care and files_naming(phrase.words) == {"condition"}
        return link.verdict is Verdict.SAME and not link.entry.is_category and not is_about_it

    def fits_cues(link: Link) -> bool:
        return all(kind_of(link) in cue.kinds for cue in thing.cues)

    kept = [link for link in links if may_be(kind_of(link), thing, link.entry.profile.written, is_same(link))]
    # Wording is taken loosely only where nothing fits it as it stands.
    return list(filter(fits_cues, kept)) if any(is_same(link) and fits_cues(link) for link in kept) else kept


def preferred_kinds(role: str, cue_kinds: Sequence[Sequence[Kind]]) -> list[Kind]:
    """Every kind, the likeliest first. "Given" says more of which than "medication" does."""
    specific_first = sorted(cue_kinds, key=lambda kinds: set(kinds) == MEDICATIONS)
    own = NAMES.get(role, ())
    cued = [kind for kinds in specific_first for kind in kinds]
    return list(dict.fromkeys([*(kind for kind in cued if kind in own), *own, *cued, *Kind]))


def codes_for(links: Sequence[Link], catalogue: Catalogue) -> frozenset[str]:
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
    """The codes for a phrase that a form has in quotes, among the kinds of record that its set names."""
    thing, kinds = NamedThing(text, "", tuple(text.split())), _kinds_in(_set_naming(text, form))
    links = catalogue.link(thing.phrase)
    links = [link for link in links if kind_of(link) in kinds] if kinds else allowed(links, thing)
    sure = [link for link in links if link.verdict >= Verdict.CONTAINS]
    if not sure and (doubts := [link.entry.concept for link in links if link.verdict >= Verdict.DOUBTFUL]):
        raise in_doubt(text, doubts)
    return codes_for(sure, catalogue)


def _set_naming(text: str, form: Form) -> list[Call]:
    """The conditions of the first set that has the phrase."""
    for conditions in (one.conditions for one in nodes(form) if isinstance(one, Lambda)):
        calls = [one for one in conditions if isinstance(one, Call)]
        if any(Text(text) in one.arguments or Name(text) in one.arguments for one in calls):
            return calls
    return []


def _kinds_in(conditions: list[Call]) -> frozenset[Kind]:
    named = [one.arguments[1] for one in conditions if one.operator == "of_kind"]
    kinds = kinds_named(" ".join(one.text for one in named if isinstance(one, Name | Text)))
    is_of_the_family = any(one.operator == "has_family_history" for one in conditions)
    return kinds | {Kind.FAMILY_HISTORY} if is_of_the_family else kinds


def in_doubt(phrase: str, concepts: Sequence[Concept]) -> Abstention:
    readable = dict.fromkeys(one.name for one in sorted(concepts, key=lambda one: not one.names))
    names = tuple(readable)[:_MOST_CHOICES]
    text = f'Nothing is recorded as "{phrase}", but the chart does not rule out that this is meant'
    return Abstention(Status.AMBIGUOUS, f"{text}: {listed(tuple(readable), _MOST_CHOICES)}.", choices=names)
