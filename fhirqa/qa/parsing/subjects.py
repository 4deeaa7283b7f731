"""Which of the linked concepts, and which kinds of record, a reading is about."""

from fhirqa.normalizer.linking.catalogue import Entry, Link
from fhirqa.normalizer.linking.verify import Verdict
from fhirqa.normalizer.text.words import word_set
from fhirqa.qa.answer import Abstention, Status
from fhirqa.qa.execution.views import View
from fhirqa.qa.parsing.linking import Option, kind_of
from fhirqa.qa.parsing.plans import OVER_NUMBERS, Plan
from fhirqa.qa.parsing.segments import Segments
from fhirqa.qa.parsing.shapes import COMPARISONS
from fhirqa.records.model.chart import LASTING, MEDICATIONS, RESULTS, Kind

_GETS = word_set("get, got, gotten")
_STANDARD = ("loinc|", "snomed|", "rxnorm|")
_NEEDS_NO_VALUE = {"delta", "count", "list", "time", "time_since"}
_CHRONIC = "chronic disease"
# A site with a visit type of this name means that type by it, not every visit of the class.
_CLASS_AND_TYPE = "outpatient"


def links_used(
    plan: Plan, option: Option, others: list[Option], spelled: list[Entry], segments: Segments
) -> tuple[list[Link], list[str]]:
    links, is_ordered = list(option.links), asks_of_orders(segments)
    # "When did I last get it?" is about a dose, where doses are recorded.
    is_when = plan.head in ("time", "time_since") or "part" in plan.marks
    is_of_a_dose = _GETS & segments.phrase.context or (is_when and "dose" in segments.phrase.context)
    first_choice = [Kind.ADMINISTRATION] if is_of_a_dose and option.family == "medication" else []
    if plan.head == "delta" and not COMPARISONS & plan.filters:
        links += [link for other in others if other != option and plan.suits(other.kinds[0]) for link in other.links]
    if links and plan.head == "delta" and not is_now(plan):
        if "time_within" in plan.filters:
            links = [link for link in links if link.verdict is not Verdict.PAST] or links
    else:
        plain = [link for link in links if link.verdict >= (Verdict.CONTAINS if plan.head == "delta" else Verdict.KIND)]
        links = plain or links
    if option.kinds[0] is Kind.ENCOUNTER:
        typed = [link for link in links if link.verdict is Verdict.SAME and not link.entry.is_category]
        links = [link for link in typed if link.entry.profile.own_terms == {_CLASS_AND_TYPE}] or links
    elif plan.head != "delta" and option.family != "medication" and not any(link.entry in spelled for link in links):
        links = [link for link in links if not link.entry.is_category] or links
    preferred = (*first_choice, *option.kinds, *(kind for other in others for kind in other.kinds))
    kinds = kinds_used(plan, preferred, set(map(kind_of, links)), is_ordered)
    links = [link for link in links if kind_of(link) in kinds]
    # A site with its own codes keeps "Heparin" and "Heparin Flush" apart, and so does a question in its words.
    named = [link for link in links if link.entry in spelled]
    is_local = all(not code.startswith(_STANDARD) for link in links for code in link.entry.concept.codes)
    left_out = []
    is_coded = any(link.entry.concept.codes or link.entry.is_category for link in named)
    if plan.head != "delta" and is_local and is_coded and kinds <= RESULTS | MEDICATIONS:
        unnamed = (link.entry.concept for link in links if link not in named)
        left_out, links = [one.name for one in unnamed if not one.ingredients], named
    _check_one_thing(plan, links)
    return links, left_out


def _check_one_thing(plan: Plan, links: list[Link]) -> None:
    names = tuple(dict.fromkeys(link.entry.concept.name for link in links))
    if (
        links
        and all(link.verdict is Verdict.PAST for link in links)
        and (plan.head != "delta" or is_now(plan) or plan.filters)
    ):
        raise Abstention(
            Status.AMBIGUOUS,
            f"The chart has only a past history, which does not settle this: {'; '.join(names)}.",
            choices=names,
        )
    if any(link.verdict is Verdict.SAME for link in links):
        return
    things = {link.entry.profile.own_terms or link.entry.concept.name for link in links}
    is_result = all(kind_of(link) is Kind.OBSERVATION for link in links)
    compares = (OVER_NUMBERS | COMPARISONS) & plan.filters.union(plan.chain)
    if len(things) > 1 and (compares or (is_result and plan.head not in _NEEDS_NO_VALUE)):
        raise Abstention(
            Status.AMBIGUOUS, f"This could mean several things; ask about one of: {'; '.join(names)}.", choices=names
        )


def kinds_used(plan: Plan, preferred: tuple[Kind, ...], present: set[Kind], is_ordered: bool = False) -> set[Kind]:
    """An order, its dispensing and its doses are one treatment, so only a yes or no takes them together."""
    kinds = [kind for kind in preferred if kind in present] or list(preferred[:1])
    if is_now(plan) or plan.head in ("duration", "end_time", "is_healed", "status", "reason", "end_reason"):
        return {kind for kind in kinds if kind in LASTING} or set(kinds[:1])
    if plan.head == "sum" and Kind.ADMINISTRATION in kinds and not is_ordered:
        return {Kind.ADMINISTRATION}
    if is_ordered and Kind.PRESCRIPTION in kinds:
        return {Kind.PRESCRIPTION}
    return set(kinds if plan.head == "delta" else kinds[:1])


def at_hand(segments: Segments, view: View) -> set[Kind]:
    """A question about a route is put to the kinds of record that give one."""
    kinds = {kind for kind, _, _ in view.index.groups}
    if any(tag.role == "route" for tag in segments.tags):
        return {kind for (kind, _, _), events in view.index.groups.items() if any(one.route for one in events)} or kinds
    return kinds


def asks_of_orders(segments: Segments) -> bool:
    return any(cue.name in ("prescribed", "order") for cue, _ in segments.cues)


def is_now(plan: Plan) -> bool:
    return "is_current" in plan.filters or (
        "present" in plan.marks and "ever" not in plan.marks and "time_within" not in plan.filters
    )


def is_chronic(links: list[Link]) -> bool:
    return bool(links) and all(_CHRONIC in link.entry.profile.terms for link in links)
