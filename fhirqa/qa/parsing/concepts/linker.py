"""From a question's names to the subjects of its sets."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

from fhirqa.grammar.tree import Call, Codes, Text
from fhirqa.normalizer.linking.catalogue import Link
from fhirqa.normalizer.linking.verify import Verdict
from fhirqa.normalizer.models.encoder import Encoder
from fhirqa.normalizer.text.words import stem
from fhirqa.normalizer.vocabulary.panels import members
from fhirqa.normalizer.vocabulary.terminology import terminology
from fhirqa.qa.answer import Abstention, Status
from fhirqa.qa.execution.operators.scopes import ROUTES
from fhirqa.qa.execution.views import View
from fhirqa.qa.parsing.concepts import linking
from fhirqa.qa.parsing.concepts.classes import class_subject
from fhirqa.qa.parsing.concepts.linking import family_of, kind_of
from fhirqa.qa.parsing.concepts.mentions import NamedThing, named_thing
from fhirqa.qa.parsing.concepts.narrowing import kinds_used, links_used
from fhirqa.qa.parsing.concepts.subjects import NoSuchSubject, Subject, Use, X, of_kind
from fhirqa.qa.parsing.roles import CUES
from fhirqa.qa.parsing.wording import has_word, small_words
from fhirqa.qa.phrasing import records as phrasing
from fhirqa.records.model.chart import MEDICATIONS, RESULTS, Event, Kind

SiteLinks = Callable[[NamedThing, bool], list[Link]]  # what a site has taught; the flag allows a guess


class Linker:
    """Links the names of one question to one chart."""

    def __init__(self, view: View, encoder: Encoder, context: frozenset[str], site: SiteLinks | None = None) -> None:
        self.view, self._encoder, self._context, self._site = view, encoder, context, site
        self.subject, self.links = cache(self._subject), cache(self._links)

    def thing(self, typed: str, role: str, cue_roles: frozenset[str] = frozenset()) -> NamedThing:
        return named_thing(typed, role, cue_roles, self._context, self.view.catalogue, self._encoder)

    def says(self, word: str) -> bool:
        """Whether the question has the word outside its names."""
        return stem(word) in self._context

    @property
    def says_no_more(self) -> bool:
        return not self._context

    def members(self, typed: str) -> list[str]:
        """Those of a panel's tests that the chart has, unless it has the panel itself."""
        thing, links, _ = self.links(typed, "test", frozenset())
        if any(link.verdict is Verdict.SAME and kind_of(link) in RESULTS for link in links):
            return []
        found = [name for name in members(thing.phrase.words) if self.links(name, "test", frozenset())[1]]
        return found if len(found) > 1 else []

    def _links(self, typed: str, role: str, cue_roles: frozenset[str]) -> tuple[NamedThing, list[Link], list[Link]]:
        """The thing in the words that linked, the links that fit the question, and all that were retrieved."""
        whole, tried = self.thing(typed, role, cue_roles), []
        for thing in whole.shortened():
            retrieved = linking.links_for(thing, self.view.catalogue)
            fitting = self._fitting(linking.allowed(retrieved, thing), thing)
            if not fitting and role == "test" and any(map(self.says, small_words("testing"))):
                fitting = linking.tests_for(thing, retrieved)
            tried.append((thing, self._with_taught(thing, fitting), retrieved))
            if tried[-1][1]:
                return tried[-1]
            if terminology().named(thing.phrase.words) and role != "sample" and "output" not in cue_roles:
                break
        thing, _, retrieved = next((one for one in tried if terminology().named(one[0].phrase.words)), tried[-1])
        guessed = self._site(thing, True) if self._site and not linking.files_naming(thing.phrase.words) else []
        guessed = [link for link in guessed if linking.may_be(kind_of(link), thing, is_same=True)]
        return thing, [link for link in guessed if link.verdict >= Verdict.PAST], [*guessed, *retrieved]

    def _fitting(self, links: list[Link], thing: NamedThing) -> list[Link]:
        links = [link for link in links if link.verdict >= Verdict.PAST]
        if thing.role == "procedure" and self.says("procedure"):  # and not a diagnosis that tells of one
            links = [link for link in links if kind_of(link) is not Kind.CONDITION]
        if "output" in thing.cue_roles:
            links = [link for link in links if kind_of(link) in RESULTS and "lab" not in self.view.classes_of(link)]
        if "given" in thing.cue_roles and thing.cue_roles.isdisjoint({"prescribed", "any_order"}):
            links = [link for link in links if not self.view.is_only_ordered(link)]
        if "any_culture" in thing.cue_roles:  # not every test of urine is a urine culture
            is_named_so = "cultur" in thing.phrase.words
            links = [
                one
                for one in links
                if (is_named_so and (one.verdict is Verdict.SAME or kind_of(one) not in RESULTS))
                or "microbiology" in self.view.classes_of(one)
            ]
        return links

    def _with_taught(self, thing: NamedThing, links: list[Link]) -> list[Link]:
        taught = self._site(thing, False) if self._site else []
        # The wording still picks the kind of record: a site's "penicillin" is no prescription where it is an allergy.
        firm = [cue for cue in thing.cues if cue.firm]
        taught = [
            link
            for link in taught
            if linking.is_within_reach(kind_of(link), thing) and all(kind_of(link) in cue.kinds for cue in firm)
        ]
        entries = {link.entry for link in taught}
        families = {family_of(kind_of(link)) for link in links if link.entry in entries}
        return [link for link in links if family_of(kind_of(link)) in families] or taught or links

    def _subject(self, typed: str, role: str, cue_roles: frozenset[str], use: Use) -> Subject:
        """With no `typed` name, the class that the cues name."""
        if not typed and cue_roles >= {"any_drug", "any_allergy"} and self._are_allergens_known():
            typed, role, cue_roles = "drug allergy", "allergen", frozenset({"any_allergy"})
        if not typed:
            whole = class_subject([cue for own, cue in CUES.items() if own in cue_roles], use, self.view)
            is_narrowed = self.says("icd") and whole.kinds <= {Kind.CONDITION, Kind.PROCEDURE}
            return replace(whole, conditions=(*whole.conditions, *[Call("coded_in", (X, Text("icd")))] * is_narrowed))
        thing, links, retrieved = self.links(typed, role, cue_roles)
        order = linking.preferred_kinds(role, [cue.kinds for cue in thing.cues])
        if not links:
            return replace(_absent(thing, order, use), retrieved=tuple(retrieved))
        used, left_out = links_used(links, order, thing, use, self.view.catalogue)
        # The wards and units within a stay are not stays in hospital of their own.
        if terminology("encounter").named(thing.phrase.words) == {"inpatient"} and self.view.index.part_of:
            return class_subject([CUES["admission"]], use, self.view)
        return replace(self._linked(thing, used, use), retrieved=tuple(retrieved), left_out=tuple(left_out))

    def _linked(self, thing: NamedThing, links: list[Link], use: Use) -> Subject:
        chosen, catalogue = frozenset(map(kind_of, links)), self.view.catalogue
        codes = linking.codes_for(links, catalogue)
        is_elsewhere = any(entry.group not in chosen and entry.concept.is_in(codes) for entry in catalogue.entries)
        narrowed = [of_kind(chosen)] if is_elsewhere and _operator(thing) == "has_concept" else []
        concepts = {link.entry.concept for link in links}
        named = self.view.index.with_codes(frozenset(concept.text_code for concept in concepts))
        records = tuple(one for one in named if one.kind in chosen and not concepts.isdisjoint(one.concepts))
        _check_booster(thing, records)
        _check_own_dose(thing, records, use)
        own = (Call(_operator(thing), (X, Codes(codes))), *narrowed, *_route_in_name(thing, records))
        return Subject(own, chosen, _within(thing), thing, tuple(links), records)

    def _are_allergens_known(self) -> bool:
        """One with no category, and that no term names, may be a drug and must not be left out."""
        known = {one.concept for one in self.view.catalogue.entries if one.group == Kind.ALLERGY and one.profile.terms}
        allergies = self.view.index.among(lambda one: one.kind is Kind.ALLERGY)
        return all(one.categories or one.concept in known for one in allergies)


def _absent(thing: NamedThing, order: list[Kind], use: Use) -> Subject:
    """Nothing links, so the form has the name in quotes."""
    kinds = [kind for kind in order if linking.may_be(kind, thing)]
    if not (suited := [kind for kind in kinds if use.suits(kind)]):
        raise NoSuchSubject(family_of(kinds[0]) if kinds else "")
    chosen = kinds_used([one for one in suited if family_of(one) == family_of(suited[0])], thing.cues, use)
    return Subject((Call(_operator(thing), (X, Text(thing.typed))), of_kind(chosen)), chosen, _within(thing), thing)


def _within(thing: NamedThing) -> str:
    return next((cue.within for cue in thing.cues if cue.within and not cue.stay), "")


def _operator(thing: NamedThing) -> str:
    return "has_concept" if thing.cue_roles.isdisjoint({"family", "relative"}) else "has_family_history"


def _route_in_name(thing: NamedThing, records: tuple[Event, ...]) -> list[Call]:
    """ "IV Lasix" leaves out the tablets, where the records give routes and their names do not."""
    said = [token for token in thing.tokens if token in ROUTES]
    is_unnamed = all(one.route and set(said).isdisjoint(one.concept.name.lower().split()) for one in records)
    return [Call("has_route", (X, Text(said[0])))] if said and records and is_unnamed else []


def _check_own_dose(thing: NamedThing, records: tuple[Event, ...], use: Use) -> None:
    mixtures = [one for one in records if one.kind in MEDICATIONS and one.categories]
    if (
        mixtures
        and not use.operators.isdisjoint({"dose", "sum"})
        and (has_word(thing.typed, "diluents") or {"sodium", "chloride"} <= set(thing.tokens))
    ):
        text = f"The dose of a mixture is its drug's, so that of {thing.typed} is not recorded"
        raise Abstention(Status.AMBIGUOUS, f"{text}: {phrasing.describe(mixtures[-1])}.", tuple(mixtures[::-1]))


def _check_booster(thing: NamedThing, records: tuple[Event, ...]) -> None:
    """Every adult dose against tetanus is a booster. Of other vaccines, charts seldom say which dose is one."""
    is_unmarked = any(one.kind is Kind.IMMUNIZATION and not has_word(one.concept.name, "boosters") for one in records)
    if is_unmarked and "booster" in thing.phrase.all_words:
        days = phrasing.listed([phrasing.on(one.time) for one in reversed(records)])
        text = f"The chart does not say which dose was a booster; doses were given {days}."
        raise Abstention(Status.AMBIGUOUS, text, records[::-1])
