"""Puts a plan's forms to each patient, reading only the records that they need."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial

from fhirqa.errors import DataError, FormError
from fhirqa.grammar.tree import Form, operators_in
from fhirqa.normalizer.vocabulary.sources import VocabularySources
from fhirqa.qa.answer import Answer, Status
from fhirqa.qa.execution.derived import chart_records
from fhirqa.qa.execution.executor import evaluate
from fhirqa.qa.execution.no_answer import NoAnswer
from fhirqa.qa.execution.operators.combinations import as_result
from fhirqa.qa.execution.operators.values import Events, Scope
from fhirqa.qa.execution.results import Result, Verdict
from fhirqa.qa.execution.timeframes import day_after_shifted, on_chart_clock, parse_now
from fhirqa.qa.execution.truth import Truth
from fhirqa.qa.execution.views import View, new_view
from fhirqa.qa.fetch_plan import FetchPlan
from fhirqa.qa.from_notes.claims import Claims, claims_of, judged
from fhirqa.qa.from_notes.many import EveryonesNotes
from fhirqa.qa.parsing.parser import Parse
from fhirqa.qa.parsing.readings import refusal
from fhirqa.qa.partial_charts import despite_gaps
from fhirqa.qa.phrasing.answers import answer_to
from fhirqa.qa.population.plan import Plan, Step
from fhirqa.qa.population.topics import Doubt, Topics
from fhirqa.records.census import Census, Member, topic_of
from fhirqa.records.model.chart import EVERY_KIND, Event, Patient, Section


@dataclass(frozen=True, slots=True)
class Finding:
    """What one chart says to one form. `truth` is None where it cannot tell, and false where it holds nothing."""

    truth: Truth
    records: tuple[Event, ...] = ()
    result: Result | Events | None = None


@dataclass(frozen=True, slots=True)
class Row:
    """One patient. There are no findings after the first criterion that is not met."""

    patient: Patient
    now: datetime
    criteria: tuple[Finding, ...]
    tested: tuple[Finding, ...] = ()
    measure: Finding | None = None

    @property
    def is_deceased(self) -> bool:
        return self.patient.deceased and not (self.patient.death and self.patient.death.is_after(self.now))


@dataclass(frozen=True)
class _Asking:
    """A step, with what it needs of the census."""

    form: Form
    topics: frozenset[int]
    kinds: FetchPlan
    doubts: tuple[tuple[frozenset[str], frozenset[object]], ...] = field(repr=False)
    has_negation: bool
    claims: tuple[Claims, ...] = ()


class Population:
    """A census, ready for questions."""

    def __init__(self, census: Census, sources: VocabularySources, notes: EveryonesNotes | None = None) -> None:
        self.census, self._sources, self._notes = census, sources, notes
        self.topics = Topics(census.topics, sources)

    def claims(self, parse: Parse, question: str = "") -> Claims | None:
        """What the notes may settle of a criterion. One that the codes refuse needs a note that may have it."""
        if not (notes := self._notes):
            if parse.reading.notes:
                raise refusal("no_notes")
            return None
        patients = [one.patient for one in self.census.members]
        if not (parse.reading.notes or any(map(notes.has_any, patients))):
            return None
        claims = claims_of(parse, self.topics.view.catalogue, question)
        is_unheard = claims and claims.refusal and not any(notes.may_name(one, claims.by_form) for one in patients)
        return None if is_unheard else claims

    def rows(self, plan: Plan, now: datetime | str | None) -> list[Row]:
        """Those who are not yet born have none."""
        moment, measured = parse_now(now), [plan.measure] if plan.measure else []
        criteria, tested, measures = (list(map(self._asking, own)) for own in (plan.criteria, plan.tested, measured))
        members = [(one, (now is None and _end_of_shifted(one, moment)) or moment) for one in self.census.members]
        members = [(one, own) for one, own in members if not (one.patient.birth and one.patient.birth.is_after(own))]
        topics = frozenset[int]().union(*(one.topics for one in (*criteria, *tested, *measures)))
        sections = self.census.sections(topics, [one.patient.id for one, _ in members])
        rows = []
        for (member, own), section in zip(members, sections, strict=True):
            chart = _Chart(section, on_chart_clock(own, now, section), self._sources, self._notes)
            row = Row(member.patient, chart.now, tuple(_until_unmet(chart, criteria)))
            if all(one.truth for one in row.criteria):
                measure = chart.finding(measures[0]) if measures else None
                row = replace(row, tested=tuple(_until_unmet(chart, tested)), measure=measure)
            rows.append(row)
        return rows

    def _asking(self, step: Step) -> _Asking:
        needed, samples = self.topics.needed_by(step.form), self.topics.samples
        doubts: list[Doubt] = list(self.topics.doubts(step.subjects))
        kinds = frozenset().union(*(one.kinds for one in step.subjects), (samples[one].kind for one in needed))
        return _Asking(
            step.form,
            needed.union(*(one.topics for one in doubts)),
            FetchPlan(kinds or EVERY_KIND, kinds or EVERY_KIND),
            tuple((one.codes, frozenset(topic_of(samples[own]) for own in one.topics)) for one in doubts),
            "negation" in operators_in(step.form),
            step.claims,
        )


def _end_of_shifted(member: Member, clock: datetime) -> datetime | None:
    return day_after_shifted(member.first, member.last, member.patient.death, clock.year)


def _until_unmet(chart: "_Chart", criteria: Sequence[_Asking]) -> Iterator[Finding]:
    for one in criteria:
        finding = chart.finding(one)
        if finding.result is not None and not isinstance(finding.result, Verdict):
            raise FormError(f"a criterion is a yes or no, which {one.form} is not")
        yield finding
        if finding.truth is False:
            return


class _Chart:
    """The part of one chart that a plan needs."""

    def __init__(
        self, section: Section, now: datetime, sources: VocabularySources, notes: EveryonesNotes | None
    ) -> None:
        self._section, self.now, self._sources, self._notes = section, now, sources, notes
        self._view = new_view(section, now, sources)

    def _scope(self, view: View) -> Scope:
        return Scope(view.index, self.now, lambda _: frozenset(), is_whole=False)

    def finding(self, asking: _Asking) -> Finding:
        finding = self._with_notes(self._plain_finding(asking.form), asking)
        is_shown = finding.truth and finding.records and not asking.has_negation
        is_doubted = not is_shown and any(self._has_only_doubts(*one) for one in asking.doubts)
        if is_doubted or (self._section.gaps and not self._stands(asking)):
            return Finding(None, finding.records)
        return finding

    def _with_notes(self, finding: Finding, asking: _Asking) -> Finding:
        if not (self._notes and asking.claims):
            return finding
        need_notes, patient = any(one.need_notes for one in asking.claims), self._section.patient
        by_form = {form: claim for one in asking.claims for form, claim in one.by_form.items()}
        is_coded = bool(finding.records) and asking.form in by_form
        is_named = (need_notes or not is_coded) and self._notes.may_name(patient, by_form)
        if not (is_named or need_notes):
            return finding
        reader = self._notes.reader(patient, self.now) if is_named else None
        judgement = judged(asking.form, by_form, self._scope(self._view), reader)
        if (
            judgement.truth
            and not judgement.is_heard
            and any(one.refusal for one in asking.claims)
            and asking.has_negation
        ):
            return Finding(None)  # silence about a name that is not understood shows nothing
        return Finding(judgement.truth, tuple(chart_records(judgement.records))) if judgement.is_from_notes else finding

    def _plain_finding(self, form: Form) -> Finding:
        try:
            found = evaluate(form, self._scope(self._view))
            if isinstance(found, Events):
                return Finding(bool(found.sure), found.sure, found)
            result = as_result(found)
        except NoAnswer as failure:
            return Finding(False if failure.reason.finds_nothing else None, tuple(chart_records(failure.records)))
        return Finding(
            result.truth if isinstance(result, Verdict) else True, tuple(chart_records(result.records)), result
        )

    def _has_only_doubts(self, codes: frozenset[str], topics: frozenset[object]) -> bool:
        if not self._view.index.by_code.keys().isdisjoint(codes):
            return False
        past = (one for one in self._section.events if not (one.time and one.time.is_after(self.now)))
        return any(topic_of(one) in topics for one in past)

    def _stands(self, asking: _Asking) -> bool:
        """Whether what could not be read of the chart leaves the answer as it is."""
        try:
            answer = despite_gaps(partial(self._run, asking.form), self._section, asking.kinds)
        except DataError:
            return False
        return answer.status in (Status.ANSWERED, Status.NOT_FOUND)

    def _run(self, form: Form, section: Section) -> tuple[Answer, Form, View]:
        view = self._view if section is self._section else new_view(section, self.now, self._sources)
        return answer_to(form, self._scope(view)), form, view
