"""The answer about a population: its value, its report, and last its sentences."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from fhirqa.grammar.tree import Codes, nodes, operators_in
from fhirqa.qa.answer import Answer, AnswerType, Item, Status
from fhirqa.qa.execution.results import Duration, Number, Result, Time
from fhirqa.qa.execution.truth import all_true
from fhirqa.qa.execution.views import View
from fhirqa.qa.parsing.roles import Sort
from fhirqa.qa.phrasing.records import counted, listed, result, sentence
from fhirqa.qa.population.execution import Row
from fhirqa.qa.population.plan import Plan, Step
from fhirqa.qa.population.report import ConceptTaken, Included, PopulationReport, Stage
from fhirqa.qa.population.tallies import Measured, groups, is_in_cohort, measured, meets_all, ranking
from fhirqa.records.model.quantity import Quantity

_AGGREGATES = {"max": "highest", "min": "lowest", "sum": "total"}
_RECORDS_OF_A_STEP = 20  # of each patient's evidence


def answer_about(plan: Plan, rows: Sequence[Row], view: View) -> Answer:
    """`view` is what the plan was linked against."""
    cohort = [one for one in rows if is_in_cohort(one)]
    report = PopulationReport(len(rows), tuple(_funnel(plan, rows)), _concepts(plan, view), _included(plan, rows))
    if plan.sort is Sort.COMMONEST:
        answer = _commonest(plan, cohort)
    elif plan.measure:
        answer = _aggregated(plan, plan.measure, cohort) if plan.aggregate else _each_value(plan.measure, cohort)
    else:
        answer = _of_patients(plan, cohort, report)
    unsure = (one.patient for one in report.patients if one.is_undecided)
    undecided = tuple(sorted({*unsure, *answer.undecided}))
    if undecided and (answer.status is Status.NOT_FOUND or not report.members):
        text = "No chart shows this for certain."
        answer = replace(answer, status=Status.AMBIGUOUS, text=text, value=None, unit=None, comparator=None)
    return replace(
        answer,
        text=" ".join((answer.text, *_remarks(plan, report, undecided))),
        records=answer.records or tuple(record for one in report.members for record in one.records),
        logical_form=str(plan.form),
        undecided=undecided,
        population=report,
        source="notes" if _by_notes(report) else "codes",
    )


def _funnel(plan: Plan, rows: Sequence[Row]) -> Iterator[Stage]:
    findings = [[one.truth for one in (*row.criteria, *row.tested)] for row in rows]
    for number, step in enumerate((*plan.criteria, *plan.tested), 1):
        truths = [all_true(*one[:number]) for one in findings]
        yield Stage(step.words, str(step.form), truths.count(True), truths.count(None))


def _concepts(plan: Plan, view: View) -> tuple[ConceptTaken, ...]:
    return tuple(dict.fromkeys(one for step in plan.steps for one in _concepts_of(step, view)))


def _concepts_of(step: Step, view: View) -> Iterator[ConceptTaken]:
    for subject in step.subjects:
        if subject.thing and subject.thing.role != "fact":
            concepts = sorted({link.entry.concept for link in subject.links}, key=lambda one: (one.name, one.codes))
            codes = (((*one.codes, one.text_code)[0], one.name) for one in concepts)
            yield ConceptTaken(subject.thing.typed, tuple(dict.fromkeys(codes)))
    for node in () if step.subjects else nodes(step.form):
        if isinstance(node, Codes):
            named = ((code, own.name) for code in sorted(node.codes) for own, _ in view.index.by_code.get(code, ())[:1])
            yield ConceptTaken(str(node), tuple(named))


def _included(plan: Plan, rows: Sequence[Row]) -> tuple[Included, ...]:
    def included(row: Row) -> Included:
        findings = (*row.criteria, *row.tested, *filter(None, [row.measure]))
        records = tuple(record for one in findings for record in one.records[:_RECORDS_OF_A_STEP])
        return Included(row.patient.id, row.patient.name, row.is_deceased, meets_all(row) is None, records)

    return tuple(included(one) for one in rows if meets_all(one) is not False)


def _of_patients(plan: Plan, cohort: Sequence[Row], report: PopulationReport) -> Answer:
    members, among = report.members, len(cohort) if plan.tested else report.size
    verb = "meets" if len(members) == 1 else "meet"
    told = f"{len(members)} of {counted(among, 'patient')} {verb} this" if report.funnel else counted(among, "patient")
    answer = Answer(Status.ANSWERED, f"{told}.")
    if plan.breakdown:
        return _broken_down(plan, cohort, answer)
    if plan.sort is Sort.ANYONE:
        return replace(
            answer, text=f"{'Yes' if members else 'No'}: {told}.", type=AnswerType.BOOLEAN, value=bool(members)
        )
    if plan.sort is Sort.HEADCOUNT:
        comparator = ">=" if len(members) < len(report.patients) else None
        return replace(answer, type=AnswerType.COUNT, value=len(members), comparator=comparator)
    if plan.sort is Sort.PATIENTS:
        items = tuple(Item(one.patient, None, None, one.name or one.patient) for one in members)
        return replace(answer, type=AnswerType.PATIENTS, value=items)
    if not among:
        return Answer(Status.NOT_FOUND, "There is no patient of whom to take a share.")
    share = _percent(len(members), among)
    return replace(answer, text=f"{share:.1f}%: {told}.", type=AnswerType.QUANTITY, value=share, unit="%")


def _percent(part: int, whole: int) -> float:
    return round(100 * part / whole, 4)


def _broken_down(plan: Plan, cohort: Sequence[Row], whole: Answer) -> Answer:
    items, told = [], []
    for label, own in groups(plan, cohort).items():
        meeting = sum(bool(meets_all(one)) for one in own)
        if plan.sort is not Sort.SHARE:
            items.append(Item(meeting, None, None, label))
            told.append(f"{label}: {meeting}")
        elif among := len(own if plan.tested else cohort):
            items.append(Item(_percent(meeting, among), "%", None, label))
            told.append(f"{label}: {100 * meeting / among:.1f}% ({meeting} of {among})")
    return replace(
        whole,
        text=f"{whole.text} {sentence('; '.join(told))}" if told else whole.text,
        type=AnswerType.LIST,
        value=tuple(items),
    )


def _each_value(measure: Step, cohort: Sequence[Row]) -> Answer:
    items = tuple(map(_own_value, cohort))
    having = sum(one.value is not None for one in items)
    text = f'There is a record of "{measure.words}" for {having} of {counted(len(cohort), "patient")}.'
    unsure = tuple(row.patient.id for row in cohort if row.measure and row.measure.truth is None)
    return Answer(Status.ANSWERED, text, AnswerType.LIST, items, undecided=unsure)


def _aggregated(plan: Plan, measure: Step, cohort: Sequence[Row]) -> Answer:
    numbers = measured(cohort)
    if (value := numbers.aggregate(plan.aggregate, cohort)) is None:
        return replace(_no_record(measure, cohort), undecided=numbers.inexact)
    answer = Answer(Status.ANSWERED, _about_the_number(plan, numbers, value, cohort), undecided=numbers.inexact)
    if plan.sort is Sort.PATIENTS:
        return _at_the_extreme([row for row in cohort if numbers.aggregate(plan.aggregate, [row]) == value], answer)
    if plan.breakdown:
        return _aggregated_by_group(plan, numbers, cohort, answer)
    is_whole = numbers.is_count and plan.aggregate in _AGGREGATES
    kind = AnswerType.DURATION if numbers.is_duration else AnswerType.COUNT if is_whole else AnswerType.QUANTITY
    return replace(answer, type=kind, value=value, unit=numbers.unit or None)


def _aggregated_by_group(plan: Plan, numbers: Measured, cohort: Sequence[Row], whole: Answer) -> Answer:
    own = ((label, numbers.aggregate(plan.aggregate, rows)) for label, rows in groups(plan, cohort).items())
    values = {label: one for label, one in own if one is not None}
    told = "; ".join(f"{label}: {Quantity(one, numbers.unit)}" for label, one in values.items())
    items = tuple(Item(one, numbers.unit or None, None, label) for label, one in values.items())
    return replace(whole, text=f"{whole.text} {sentence(told)}", type=AnswerType.LIST, value=items)


def _no_record(measure: Step, cohort: Sequence[Row]) -> Answer:
    return Answer(Status.NOT_FOUND, f'No record of "{measure.words}" among {counted(len(cohort), "patient")}.')


def _own_value(row: Row) -> Item:
    found, label = row.measure and row.measure.result, row.patient.id
    record = found.records[0] if isinstance(found, Result) and found.records else None
    time = record.time.text if record and record.time else None
    if isinstance(found, Number | Duration):
        return Item(found.quantity.value, found.quantity.unit or None, time, label, found.quantity.comparator)
    return Item(
        found.moment.text if isinstance(found, Time) else (result(record) or None) if record else None,
        None,
        time,
        label,
    )


def _about_the_number(plan: Plan, numbers: Measured, value: float, cohort: Sequence[Row]) -> str:
    assert plan.measure
    values, having = sum(map(len, numbers.numbers.values())), len(numbers.numbers)
    of_whom = f"{counted(values, 'value')} of " * (values > having) + counted(having, "patient")
    is_last = "latest" in operators_in(plan.measure.form) and not any(
        one.thing and one.thing.role == "fact" for one in plan.measure.subjects
    )
    lacking = len(cohort) - having - len(numbers.inexact)
    return (
        f'The {_AGGREGATES.get(plan.aggregate, plan.aggregate)} of "{plan.measure.words}" is '
        f"{Quantity(value, numbers.unit)}, over {of_whom}{', taking the last of each' * is_last}."
        + f" {lacking} more {'has' if lacking == 1 else 'have'} no record of it."
        * bool(lacking)
    )


def _at_the_extreme(rows: Sequence[Row], answer: Answer) -> Answer:
    items = tuple(Item(one.patient.id, None, None, one.patient.name or one.patient.id) for one in rows)
    records = tuple(record for one in rows if one.measure for record in one.measure.records)
    text = f"{listed([one.label for one in items])}. {answer.text}"
    return replace(answer, text=text, type=AnswerType.PATIENTS, value=items, records=records)


def _commonest(plan: Plan, cohort: Sequence[Row]) -> Answer:
    assert plan.measure
    if not (ranked := ranking(plan, cohort)):
        return _no_record(plan.measure, cohort)
    top, noun = ranked[: plan.top], "record" if plan.by_records else "patient"
    items = tuple(Item(name, None, None, f"{name} ({counted(count, noun)})") for name, count in top)
    tied = [name for name, count in ranked[plan.top :] if count == top[-1][1]] if top else []
    text = f"The commonest among {counted(len(cohort), 'patient')}: {listed([one.label for one in items], plan.top)}."
    return Answer(
        Status.ANSWERED, f"{text} As common as the last: {listed(tied)}." if tied else text, AnswerType.LIST, items
    )


def _remarks(plan: Plan, report: PopulationReport, undecided: Sequence[str]) -> Iterator[str]:
    if report.funnel:
        stages = (f'"{one.words}" leaves {one.remaining}' for one in report.funnel)
        yield f"Of all {report.size}, {', then '.join(stages)}."
    if len(report.members) == 1:
        yield f"That patient is {'deceased' if report.deceased else 'not recorded as deceased'}."
    elif report.members:
        verb = "is" if report.deceased < 2 else "are"
        yield f"{report.deceased or 'None'} of the {len(report.members)} {verb} deceased."
    if by_notes := _by_notes(report):
        yield f"{by_notes} of them {'rests' if by_notes == 1 else 'rest'} on a note."
    if undecided:
        yield f"For {counted(len(undecided), 'patient')}, the chart cannot tell; they are not counted."
    if any("negation" in operators_in(one.form) and _is_of_records(one) for one in plan.steps):
        yield '"Not" means that there is no record of it.'
    if absent := [f'"{one.words}"' for one in report.concepts if not one.codes]:
        yield f"No chart has a {'coded ' * bool(by_notes)}record of {listed(absent)}."


def _by_notes(report: PopulationReport) -> int:
    return sum(one.source == "notes" for one in report.members)


def _is_of_records(step: Step) -> bool:
    return not step.subjects or any(not one.thing or one.thing.role != "fact" for one in step.subjects)
