"""The paper's groups: a visit, or a whole record."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Literal

from fhirqa.overlap.matching.histories import Fact, History, Placed
from fhirqa.overlap.matching.points import Point, ReadNote
from fhirqa.overlap.report.tally import EVERYONE, Tally
from fhirqa.overlap.study.cohorts import CodeCohort, Cohort, PatientCohort
from fhirqa.records.model.concept import Concept

By = Literal["visit", "record"]

_Span = tuple[float, float, str]  # a visit's start, end and reference
_DAY = 24 * 60 * 60


def _ending_later(first: _Span, second: _Span) -> _Span:
    return second if second[1] >= first[1] else first


class Visits:
    """Places a patient's records. `window`: what names no visit joins the nearest within so many days."""

    def __init__(self, history: History, window: float | None) -> None:
        self._window = window
        self._dated = sorted(
            (one.time, max(one.end or one.time, one.time), one.visit) for one in history.visits if one.time is not None
        )
        # Of the visits so far, the one that ends last.
        self._longest = list(accumulate(self._dated, _ending_later))

    def of(self, record: Placed) -> str:
        """Empty for a record outside visits."""
        if record.visit or self._window is None or (time := record.time) is None:
            return record.visit
        at = bisect_right(self._dated, time, key=lambda visit: visit[0])
        around = [*self._longest[max(at - 1, 0) : at], *self._dated[at : at + 1]]
        day = time // _DAY
        near = [
            (max(start - time, time - end, 0), visit)
            for start, end, visit in around
            if max(start // _DAY - day, day - end // _DAY) <= self._window
        ]
        return min(near)[1] if near else ""


@dataclass
class Group:
    coded: list[Point] = field(default_factory=list)
    notes: list[ReadNote] = field(default_factory=list)
    times: list[float | None] = field(default_factory=list)
    populations: set[str] = field(default_factory=lambda: {EVERYONE})


class Grouper:
    def __init__(self, cohorts: Sequence[Cohort], window: float | None) -> None:
        self._by_code = [one for one in cohorts if isinstance(one, CodeCohort)]
        self._by_patient = [one for one in cohorts if isinstance(one, PatientCohort)]
        self._window = window

    def groups(
        self, history: History, coded: list[Point], notes: list[ReadNote], tally: Tally
    ) -> dict[By, dict[str, Group]]:
        """The tally gains what is in no visit, and the codes that put the patient in a cohort."""
        visits, placer = defaultdict[str, Group](Group), Visits(history, self._window)
        for visit in history.visits:
            visits[visit.visit].times.append(visit.time)
        for point in coded:
            (group := visits[placer.of(point.source)]).coded.append(point)
            group.times.append(point.source.time)
        for note in notes:
            (group := visits[placer.of(note.text)]).notes.append(note)
            group.times.append(note.text.time)
        self._join_cohorts(history, visits, tally)
        record = Group(coded, notes, [time for group in visits.values() for time in group.times])
        record.populations.update(*(group.populations for group in visits.values()))
        for group in (record, *visits.values()):
            group.populations.update(one.name for one in self._by_patient if history.patient in one.members)
        outside = visits.pop("", Group())
        tally.leave_out("outside visits", {"coded events": len(outside.coded), "notes": len(outside.notes)})
        return {"visit": dict(sorted(visits.items())), "record": {history.patient: record}}

    def _join_cohorts(self, history: History, visits: dict[str, Group], tally: Tally) -> None:
        if not self._by_code:
            return
        held: list[tuple[Group, Concept, str]] = [
            (visits[visit.visit], reason, "condition") for visit in history.visits for reason in visit.reasons
        ]
        held += [
            (group, point.meaning.concept, point.meaning.terms)
            for group in visits.values()
            for point in group.coded
            if isinstance(point.source, Fact) and not point.source.is_about_relative
        ]
        taken = set()
        for cohort in self._by_code:
            for group, concept, terms in held:
                if cohort.has(concept, terms):
                    group.populations.add(cohort.name)
                    taken.add((cohort.name, next(iter(concept.codes), ""), concept.name))
        tally.cohort_codes.update(taken)
