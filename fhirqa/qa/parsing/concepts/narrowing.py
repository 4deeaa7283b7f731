"""Of all that a name links to, the concepts and the kinds of record that a question means."""

from fhirqa.normalizer.linking.catalogue import Catalogue, Entry, Link
from fhirqa.normalizer.linking.verify import Verdict
from fhirqa.normalizer.vocabulary.terminology import terminology
from fhirqa.qa.answer import Abstention, Status
from fhirqa.qa.parsing.concepts.linking import family_of, files_naming, kind_of
from fhirqa.qa.parsing.concepts.mentions import NamedThing
from fhirqa.qa.parsing.concepts.subjects import NoSuchSubject, Use
from fhirqa.qa.parsing.roles import Cue
from fhirqa.records.model.chart import LASTING, MEDICATIONS, RESULTS, Kind

_STANDARD = ("loinc|", "snomed|", "rxnorm|")
# A site with a visit type of this name means that type by it, not every visit of the class.
_CLASS_AND_TYPE = "outpatient"


def links_used(
    links: list[Link], order: list[Kind], thing: NamedThing, use: Use, catalogue: Catalogue
) -> tuple[list[Link], list[str]]:
    """With the names of like records that are left out. `order` has the likeliest kind first."""
    links, spelled = _suited(links, thing, use), catalogue.spelled(" ".join(thing.tokens))
    exact = [link for link in links if link.verdict is Verdict.SAME and not link.entry.is_category]
    first = min(map(kind_of, exact or links), key=order.index)
    if not use.is_existence:
        links = [link for link in links if family_of(kind_of(link)) == family_of(first)]
    links = _of_a_visit_type(exact, first) or _most_specific(_close_enough(links, use), first, spelled, use)
    kinds = kinds_used(sorted(set(map(kind_of, links)), key=order.index), thing.cues, use)
    links, left_out = [link for link in links if kind_of(link) in kinds], list[str]()
    if not use.is_existence and kinds <= RESULTS | MEDICATIONS:
        links, left_out = _by_local_name(links, spelled or _spelled_as_its_terms(thing, kinds, catalogue))
    _check_one_thing(links, use)
    return links, left_out


def _suited(links: list[Link], thing: NamedThing, use: Use) -> list[Link]:
    # "How big was the polyp?" asks for a measurement, which a diagnosis is not.
    is_measured = thing.role == "test" and "observation" not in files_naming(thing.phrase.words)
    has_no_value = (
        {Kind.CONDITION, Kind.CARE_PLAN} if is_measured and not (use.is_existence or use.operators) else set()
    )
    if not (suited := [one for one in links if use.suits(kind_of(one)) and kind_of(one) not in has_no_value]):
        raise NoSuchSubject(family_of(kind_of(links[0])))
    return suited


def _of_a_visit_type(exact: list[Link], first: Kind) -> list[Link]:
    return [link for link in exact if first is Kind.ENCOUNTER and link.entry.profile.own_terms == {_CLASS_AND_TYPE}]


def _close_enough(links: list[Link], use: Use) -> list[Link]:
    """A past history answers only "ever", and a combination only a yes or no, unless there is nothing else."""
    if use.is_existence and not use.is_now:
        return [link for link in links if link.verdict is not Verdict.PAST or not use.is_windowed] or links
    least = Verdict.CONTAINS if use.is_existence else Verdict.KIND
    return [link for link in links if link.verdict >= least] or links


def _most_specific(links: list[Link], first: Kind, spelled: list[Entry], use: Use) -> list[Link]:
    """Records of that name come before those that are only filed under it, and an onset is of the very diagnosis."""
    is_of_a_class = use.is_existence or first is Kind.ENCOUNTER or first in MEDICATIONS
    if not is_of_a_class and not any(link.entry in spelled for link in links):
        links = [link for link in links if not link.entry.is_category] or links
    if first is Kind.CONDITION and "time" in use.operators:
        return [link for link in links if link.entry in spelled] or links
    return links


def _spelled_as_its_terms(thing: NamedThing, kinds: frozenset[Kind], catalogue: Catalogue) -> list[Entry]:
    terms = terminology("observation").named(thing.phrase.words) if kinds <= RESULTS else ()
    return [entry for term in terms for entry in catalogue.spelled(term)]


def _by_local_name(links: list[Link], spelled: list[Entry]) -> tuple[list[Link], list[str]]:
    """A site with its own codes keeps "Heparin" and "Heparin Flush" apart, and so does a question in its words."""
    named = [link for link in links if link.entry in spelled]
    is_local = all(not code.startswith(_STANDARD) for link in links for code in link.entry.concept.codes)
    if not is_local or not any(link.entry.concept.codes or link.entry.is_category for link in named):
        return links, []
    unnamed = (link.entry.concept for link in links if link not in named)
    return named, [one.name for one in unnamed if not one.ingredients]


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


def kinds_used(kinds: list[Kind], cues: list[Cue], use: Use) -> frozenset[Kind]:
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
