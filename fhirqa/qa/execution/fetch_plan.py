"""Which kinds of record a question needs, and whether an answer stands when some could not be read."""

from dataclasses import dataclass, replace

from fhirqa.errors import DataError
from fhirqa.normalizer.linking.catalogue import Catalogue
from fhirqa.normalizer.models.encoder import Encoder
from fhirqa.normalizer.vocabulary.terminology import terminology
from fhirqa.qa.answer import Answer, Status
from fhirqa.qa.parsing import linking
from fhirqa.qa.parsing.segments import segment
from fhirqa.records.model.chart import EVERY_KIND, MEDICATIONS, Extent, Gap, Kind, Section

_DERIVED_FROM = {Kind.PERSON: Kind.ENCOUNTER, Kind.IMMUNIZATION: Kind.PROCEDURE}


@dataclass(frozen=True, slots=True)
class Reach:
    likely: frozenset[Kind] = EVERY_KIND  # looked at first
    usual: frozenset[Kind] = EVERY_KIND  # where such a thing belongs


def reach_of(question: str, encoder: Encoder, patient_names: tuple[str, ...]) -> Reach:
    """From the wording and the terms alone."""
    segments = segment(question, Catalogue([]), encoder, patient_names)
    phrase, cues = segments.phrase, segments.cues
    if (
        segments.blocked
        or segments.marks >= {"earliest", "latest"}
        or any(one.role == "ordinal" for one in segments.tags)
    ):
        likely = usual = EVERY_KIND - linking.ASKED_FOR_BY_NAME | {cue.kinds[0] for cue, _ in cues}
    elif not segments.concept:
        likely = usual = frozenset(kind for cue, _ in cues for kind in cue.kinds) or EVERY_KIND
    elif (
        segments.respelled
        or not terminology().named(phrase.words)
        or any(one.text == "for" for one in segments.triggers)
    ):
        likely = usual = frozenset(kind for kind in Kind if linking.is_within_reach(kind, phrase, cues))
    else:
        likely = frozenset(kind for kind in Kind if linking.may_be(kind, phrase, cues)) or EVERY_KIND
        usual = likely & linking.usual_kinds(phrase, cues) or likely
    if any(one.role == "stay" for one in segments.tags) or (
        Kind.PRESCRIPTION in likely
        and (segments.marks & {"sum", "dose"} or any(cue.name == "given" for cue, _ in cues))
    ):
        likely |= {Kind.ENCOUNTER}
    return Reach(likely.union(_DERIVED_FROM[kind] for kind in likely & _DERIVED_FROM.keys()), usual)


def is_found(answer: Answer) -> bool:
    """Whether it rests on records, so that looking further would add nothing."""
    return answer.status is Status.ANSWERED and bool(answer.records) and answer.value is not False


def is_settled(answer: Answer, reach: Reach) -> bool:
    """Whether the rest of the chart need not be read. A "no" about a condition may be undone by a visit's reason."""
    kinds = {record.kind for record in answer.records}
    if answer.value is False:
        return bool(kinds & reach.usual) and Kind.CONDITION not in kinds
    return bool(kinds) and answer.status is not Status.UNSUPPORTED


def with_gaps(answer: Answer, section: Section, reach: Reach) -> Answer:
    """Raises DataError where what was not read could change the answer."""
    gaps = [gap for gap in section.gaps if gap.kind in reach.likely]
    if answer.status is Status.UNSUPPORTED and not any(gap.extent is Extent.ALL for gap in gaps):
        return answer
    if blocking := [gap for gap in gaps if _blocks(gap, answer, section, reach)]:
        raise DataError(f"this cannot be answered, as the chart could be read only in part: {_listed(blocking)}")
    used = _families(answer) or reach.usual
    unseen = [gap for gap in gaps if gap.kind in used and gap.extent is not Extent.DETAILS]
    return replace(answer, text=f"{answer.text} Not read: {_listed(unseen)}.") if unseen else answer


def _families(answer: Answer) -> set[Kind]:
    kinds = {record.kind for record in answer.records}
    if any(record.kind is Kind.PERSON and not record.reference.startswith("Patient/") for record in answer.records):
        kinds.add(Kind.ENCOUNTER)
    return kinds | (MEDICATIONS if kinds & MEDICATIONS else set())


def _blocks(gap: Gap, answer: Answer, section: Section, reach: Reach) -> bool:
    is_own = gap.kind in _families(answer)
    match gap.extent:
        case Extent.ALL if answer.value is True and answer.logical_form and answer.logical_form.startswith("delta"):
            return gap.kind in {record.kind for record in answer.records}
        case Extent.ALL:
            return (
                is_own
                or not is_found(answer)
                or (gap.kind in reach.usual and reach.usual.isdisjoint(_families(answer)))
            )
        case Extent.SOME:
            # Each code that was found is whole, but a class of things may have others.
            return not answer.records or (is_own and answer.logical_form is not None and "|" not in answer.logical_form)
        case Extent.DETAILS:
            return is_own and (answer.status is Status.NOT_FOUND or "has_reason" in (answer.logical_form or ""))
    # A server that has no administrations still has a medication list; one with no conditions has no problem list.
    withheld = {one.kind for one in section.gaps if one.extent is Extent.NOT_OFFERED}
    family = MEDICATIONS & reach.usual if gap.kind in MEDICATIONS else {gap.kind}
    return not answer.records and gap.kind in reach.usual and (family <= withheld or gap.kind is Kind.PRESCRIPTION)


def _listed(gaps: list[Gap]) -> str:
    by_reason: dict[str, dict[str, None]] = {}
    for gap in gaps:
        by_reason.setdefault(gap.reason, {})[gap.what] = None
    return "; ".join(f"{', '.join(names)} ({reason})" for reason, names in by_reason.items())
