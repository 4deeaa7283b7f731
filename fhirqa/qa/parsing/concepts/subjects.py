"""What a set of records is about: which of the linked concepts, and which kinds of record."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

from fhirqa.grammar.tree import Call, Codes, Form, Name, Text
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
from fhirqa.qa.parsing.concepts.linking import family_of, kind_of
from fhirqa.qa.parsing.concepts.mentions import NamedThing, named_thing
from fhirqa.qa.parsing.roles import APPLIES, CUES, Cue
from fhirqa.qa.parsing.wording import has_word, small_words
from fhirqa.qa.phrasing import records as phrasing
from fhirqa.records.model.chart import LASTING, MEDICATIONS, RESULTS, Event, Kind

X = Name("x")
_STANDARD = ("loinc|", "snomed|", "rxnorm|")
_CHRONIC = "chronic disease"
# A site with a visit type of this name means that type by it, not every visit of the class.
_CLASS_AND_TYPE = "outpatient"
_NARROWEST_FIRST = ("ward", "icu", "readmission", "admission", "discharge", "any_visit")
SiteLinks = Callable[[NamedThing, bool], list[Link]]  # what a site has taught; the flag allows a guess


@dataclass(frozen=True, slots=True)
class Use:
    """What a question does with a set. It decides among the records that share a name."""

    operators: frozenset[str] = frozenset()
    is_existence: bool = False  # any record will do
    is_now: bool = False
    is_windowed: bool = False
    needs_course: bool = False  # a start, an end or a status, which a single dose lacks
    needs_value: bool = False
    needs_numbers: bool = False

    def suits(self, kind: Kind) -> bool:
        return all(kind in APPLIES.get(name, (kind,)) for name in self.operators)


@dataclass(frozen=True)
class Subject:
    conditions: tuple[Call, ...]
    kinds: frozenset[Kind]
    within: str = ""  # its class
    thing: NamedThing | None = None
    links: tuple[Link, ...] = ()
    records: tuple[Event, ...] = field(default=(), repr=False)
    retrieved: tuple[Link, ...] = field(default=(), repr=False)  # with those that were not used
    left_out: tuple[str, ...] = ()  # the names of like records

    @property
    def is_absent(self) -> bool:
        return self.thing is not None and not self.links

    @property
    def is_class(self) -> bool:
        """Whether it takes in different things, as "medications" and "antibiotics" do."""
        things = {link.entry.profile.own_terms or link.entry.concept for link in self.links}
        are_kinds = all(link.verdict < Verdict.SAME and kind_of(link) not in RESULTS for link in self.links)
        return self.thing is None or (len(things) > 1 and are_kinds)

    @property
    def is_flow(self) -> bool:
        are_outputs = bool(self.records) and all("output" in one.flags for one in self.records)
        return self.within in ("intake", "output") or are_outputs

    @property
    def is_a_test_without_results(self) -> bool:
        is_a_test = self.thing is not None and linking.files_naming(self.thing.phrase.words) == {"observation"}
        return is_a_test and self.kinds == {Kind.PROCEDURE}

    @property
    def is_chronic(self) -> bool:
        return bool(self.links) and all(_CHRONIC in link.entry.profile.terms for link in self.links)

    @property
    def labels(self) -> dict[Form, str]:
        """The question's own words for its concept."""
        if not self.thing or self.conditions[0].operator == "in_class":
            return {}
        typed, cues = self.thing.typed, self.thing.cues
        suffix = next((cue.label for cue in cues if cue.firm and cue.label and cue.says != "family"), "")
        if self.kinds <= MEDICATIONS and not self.links:
            how = next((cue.role for cue in cues if cue.role in ("given", "dispensed")), "")
            suffix = f"being {how}" if how else "among the medications"
        is_said = any(cue.says and cue.says[:5] in typed.lower() for cue in cues) or "shot" in self.thing.tokens
        return {self.conditions[0].arguments[1]: typed if is_said else f"{typed} {suffix}".strip()}


class NoSuchSubject(Exception):
    """The operators cannot be asked of this sort of record."""

    def __init__(self, family: str = "") -> None:
        super().__init__(family)
        self.family = family.replace("_", " ")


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
            return self._class([cue for own, cue in CUES.items() if own in cue_roles], use)
        thing, links, retrieved = self.links(typed, role, cue_roles)
        order = linking.preferred_kinds(role, [cue.kinds for cue in thing.cues])
        within = next((cue.within for cue in thing.cues if cue.within and not cue.stay), "")
        if not links:
            kinds = [kind for kind in order if linking.may_be(kind, thing)]
            if not (suited := [kind for kind in kinds if use.suits(kind)]):
                raise NoSuchSubject(family_of(kinds[0]) if kinds else "")
            chosen = _kinds_used([one for one in suited if family_of(one) == family_of(suited[0])], thing.cues, use)
            conditions = (Call(_operator(thing), (X, Text(typed))), _of_kind(chosen))
            return Subject(conditions, chosen, within, thing, retrieved=tuple(retrieved))
        # "How big was the polyp?" asks for a measurement, which a diagnosis is not.
        is_measured = role == "test" and "observation" not in linking.files_naming(thing.phrase.words)
        has_no_value = (
            {Kind.CONDITION, Kind.CARE_PLAN} if is_measured and not use.is_existence and not use.operators else set()
        )
        if not (suited_links := [one for one in links if use.suits(kind_of(one)) and kind_of(one) not in has_no_value]):
            raise NoSuchSubject(family_of(kind_of(links[0])))
        used, left_out = self._links_used(suited_links, order, thing, use)
        chosen, catalogue = frozenset(map(kind_of, used)), self.view.catalogue
        # The wards and units within a stay are not stays in hospital of their own.
        if terminology("encounter").named(thing.phrase.words) == {"inpatient"} and self.view.index.part_of:
            return self._class([CUES["admission"]], use)
        codes = linking.codes_for(used, catalogue)
        is_elsewhere = any(entry.group not in chosen and entry.concept.is_in(codes) for entry in catalogue.entries)
        narrowed = [_of_kind(chosen)] if is_elsewhere and _operator(thing) == "has_concept" else []
        concepts = {link.entry.concept for link in used}
        named = self.view.index.with_codes(frozenset(concept.text_code for concept in concepts))
        records = tuple(one for one in named if one.kind in chosen and not concepts.isdisjoint(one.concepts))
        _check_booster(thing, records)
        _check_own_dose(thing, records, use)
        own = (Call(_operator(thing), (X, Codes(codes))), *narrowed, *_route_in_name(thing, records))
        return Subject(own, chosen, within, thing, tuple(used), records, tuple(retrieved), tuple(left_out))

    def _class(self, cues: list[Cue], use: Use) -> Subject:
        if stays := [CUES[role] for role in _NARROWEST_FIRST if CUES[role] in cues]:
            cues = stays[:1]
        # "The first drug on her orders" is about drugs.
        nouns = [cue for cue in cues if cue.within or cue.label] or cues
        nouns = sorted(nouns, key=lambda cue: (not cue.firm, cue.within in ("", "lab")))
        if not nouns or (len(nouns) > 1 and not nouns[0].firm and set(nouns[0].kinds).isdisjoint(nouns[1].kinds)):
            raise NoSuchSubject
        noun = nouns[0]
        order = linking.preferred_kinds("", [cue.kinds for cue in cues if cue is not noun] + [noun.kinds])
        kinds = [kind for kind in order if family_of(kind) == family_of(noun.kinds[0]) and kind in noun.kinds]
        kinds = [kind for kind in kinds if all(kind in cue.kinds for cue in cues if cue.firm and cue.says != "family")]
        if not kinds or not use.suits(kinds[0]) or (use.needs_numbers and noun.within not in ("intake", "output")):
            raise NoSuchSubject(family_of(noun.kinds[0]))
        if noun.within:
            return Subject((Call("in_class", (X, Name(noun.within))),), frozenset(kinds[:1]), noun.within)
        groups = self.view.index.groups
        at_hand = {kind for kind, _, _ in groups}
        if "has_route" in use.operators:
            at_hand = {kind for (kind, _, _), own in groups.items() if any(one.route for one in own)} or at_hand
        chosen = _kinds_used([kind for kind in kinds if kind in at_hand] or kinds[:1], cues, use)
        return Subject((_of_kind(chosen),), chosen)

    def _are_allergens_known(self) -> bool:
        """One with no category, and that no term names, may be a drug and must not be left out."""
        known = {one.concept for one in self.view.catalogue.entries if one.group == Kind.ALLERGY and one.profile.terms}
        allergies = self.view.index.among(lambda one: one.kind is Kind.ALLERGY)
        return all(one.categories or one.concept in known for one in allergies)

    def _links_used(
        self, links: list[Link], order: list[Kind], thing: NamedThing, use: Use
    ) -> tuple[list[Link], list[str]]:
        spelled = self.view.catalogue.spelled(" ".join(thing.tokens))
        exact = [link for link in links if link.verdict is Verdict.SAME and not link.entry.is_category]
        first = min(map(kind_of, exact or links), key=order.index)
        if not use.is_existence:
            links = [link for link in links if family_of(kind_of(link)) == family_of(first)]
        if use.is_existence and not use.is_now:
            links = [link for link in links if link.verdict is not Verdict.PAST or not use.is_windowed] or links
        else:
            least = Verdict.CONTAINS if use.is_existence else Verdict.KIND
            links = [link for link in links if link.verdict >= least] or links
        if first is Kind.ENCOUNTER:
            links = [link for link in exact if link.entry.profile.own_terms == {_CLASS_AND_TYPE}] or links
        elif not use.is_existence and first not in MEDICATIONS and not any(link.entry in spelled for link in links):
            links = [link for link in links if not link.entry.is_category] or links
        if first is Kind.CONDITION and "time" in use.operators:
            links = [link for link in links if link.entry in spelled] or links
        kinds = _kinds_used(sorted(set(map(kind_of, links)), key=order.index), thing.cues, use)
        links, left_out = [link for link in links if kind_of(link) in kinds], []
        # A site with its own codes keeps "Heparin" and "Heparin Flush" apart, and so does a question in its words.
        terms = terminology("observation").named(thing.phrase.words) if kinds <= RESULTS else ()
        spelled = spelled or [entry for term in terms for entry in self.view.catalogue.spelled(term)]
        named = [link for link in links if link.entry in spelled]
        is_local = all(not code.startswith(_STANDARD) for link in links for code in link.entry.concept.codes)
        is_coded = any(link.entry.concept.codes or link.entry.is_category for link in named)
        if not use.is_existence and is_local and is_coded and kinds <= RESULTS | MEDICATIONS:
            unnamed = (link.entry.concept for link in links if link not in named)
            left_out, links = [one.name for one in unnamed if not one.ingredients], named
        _check_one_thing(links, use)
        return links, left_out


def _operator(thing: NamedThing) -> str:
    return "has_concept" if thing.cue_roles.isdisjoint({"family", "relative"}) else "has_family_history"


def _of_kind(kinds: frozenset[Kind]) -> Call:
    return Call("of_kind", (X, Name(min(kinds)) if len(kinds) == 1 else Text(" ".join(sorted(kinds)))))


def _kinds_used(kinds: list[Kind], cues: list[Cue], use: Use) -> frozenset[Kind]:
    """An order, its dispensing and its doses are one treatment, so only a yes or no takes them together."""
    roles = {cue.role for cue in cues}
    is_ordered = not roles.isdisjoint({"prescribed", "any_order"})
    if use.is_now or (use.needs_course and "given" not in roles):
        return frozenset([kind for kind in kinds if kind in LASTING] or kinds[:1])
    if "sum" in use.operators and Kind.ADMINISTRATION in kinds and not is_ordered:
        return frozenset({Kind.ADMINISTRATION})
    if is_ordered and Kind.PRESCRIPTION in kinds:
        return frozenset({Kind.PRESCRIPTION})
    return frozenset(kinds if use.is_existence else kinds[:1])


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


def _check_one_thing(links: list[Link], use: Use) -> None:
    names = tuple(dict.fromkeys(link.entry.concept.name for link in links))
    if all(link.verdict is Verdict.PAST for link in links) and (not use.is_existence or use.is_now or use.is_windowed):
        text = f"The chart has only a past history, which does not settle this: {'; '.join(names)}."
        raise Abstention(Status.AMBIGUOUS, text, choices=names)
    if any(link.verdict is Verdict.SAME for link in links):
        return
    things = {link.entry.profile.own_terms or link.entry.concept.name for link in links}
    is_result = all(kind_of(link) is Kind.OBSERVATION for link in links)
    if len(things) > 1 and (use.needs_numbers or (is_result and use.needs_value)):
        text = f"This could mean several things; ask about one of: {'; '.join(names)}."
        raise Abstention(Status.AMBIGUOUS, text, choices=names)
