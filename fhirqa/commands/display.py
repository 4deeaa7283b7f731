"""An answer on the terminal: the sentence, a plot, the evidence, and how the question was read."""

from collections import defaultdict
from collections.abc import Sequence

from fhirqa.commands.terminal import print_json, print_rows, print_table, say
from fhirqa.qa.answer import Answer, AnswerType
from fhirqa.qa.phrasing import records as phrasing
from fhirqa.qa.population.report import Included, PopulationReport
from fhirqa.qa.summary.values import Line, Summary
from fhirqa.records.model.time import Moment

_ROWS_SHOWN = 12
_LONGEST_VALUE = 60


def show(answer: Answer, as_json: bool = False, explain: bool = False) -> None:
    if as_json:
        print_json(answer.to_json(explain))
        return
    if answer.summary:
        show_summary(answer.summary)
    else:
        say(answer.text, bold=True)
        _plot(answer)
        _population(answer, answer.population) if answer.population else _evidence(answer)
    if explain:
        _explanation(answer)


def show_summary(summary: Summary, everything: bool = False) -> None:
    say(summary.title, bold=True)
    say(f"Patient/{summary.patient}. {summary.note}".strip(), dim=True)
    for part in summary.parts:
        lines, hidden = (part.lines, 0) if everything else (part.shown, len(part.hidden))
        say("\n" + part.title, bold=True)
        print_rows([_cells(line, everything) for line in lines])
        rest = "" if not hidden else f"and {hidden} more" if lines else f"{hidden} not flagged"
        for note in filter(None, (rest, part.note)):
            say(f"  {note}", dim=True)
    if not everything:
        say("\n`qa summary --all` prints every line with its evidence.", dim=True)


def _cells(line: Line, is_whole: bool) -> tuple[str, ...]:
    text = line.text if is_whole or len(line.text) <= _LONGEST_VALUE else line.text[:_LONGEST_VALUE].rstrip() + "…"
    return line.label, f"{text} {(line.flag or '').upper()}", line.date, line.note, " ".join(line.evidence) * is_whole


def _plot(answer: Answer) -> None:
    series: dict[str, list[tuple[object, float]]] = defaultdict(list)
    for item in answer.value if answer.is_trend and isinstance(answer.value, tuple) else ():
        if item.time and isinstance(item.value, int | float):
            series[item.label].append((Moment.parse(item.time).first, item.value))
    if lines := [points for points in series.values() if len({time for time, _ in points}) > 1]:
        from uniplot import plot_to_string

        times, values = ([[point[axis] for point in points] for points in lines] for axis in (0, 1))
        style = {"lines": True, "color": False, "character_set": "braille", "x_gridlines": [], "y_gridlines": []}
        say("\n" + plot_to_string(xs=times, ys=values, height=10, width=60, **style))


def _evidence(answer: Answer) -> None:
    rows = [
        (one.time and one.time.date, phrasing.name(one), phrasing.result(one), phrasing.state(one), one.reference)
        for one in answer.records
    ]
    _some_rows(("Date", "Record", "Value", "State", "Evidence"), rows)


def _population(answer: Answer, report: PopulationReport) -> None:
    funnel = [(one.words, one.remaining, one.undecided) for one in report.funnel]
    _some_rows(("Criterion", "Remain", "Undecided"), [("all patients", report.size, 0), *funnel] if funnel else [])
    for concept in report.concepts:
        _some_rows((f'Taken as "{concept.words}"', "Code"), [(name, code) for code, name in concept.codes])
    if answer.type is AnswerType.LIST and answer.plan and not (answer.plan.top or answer.plan.breakdown):
        items = answer.value if isinstance(answer.value, tuple) else ()
        _some_rows(("Patient", "Value", "Unit", "Time"), [(one.label, one.value, one.unit, one.time) for one in items])
    elif report.funnel or answer.type is AnswerType.PATIENTS:
        _some_rows(("Patient", "Name", "State", "Evidence"), [_patient_row(one) for one in report.patients])


def _patient_row(one: Included) -> tuple[str, ...]:
    state = ", ".join(["undecided"] * one.is_undecided + ["deceased"] * one.is_deceased)
    records = [record for record in one.records if not record.reference.startswith("Patient/")]
    return (
        one.patient,
        one.name,
        state,
        "; ".join(phrasing.brief(record, True) for record in {own.concept: own for own in records[::-1]}.values()),
    )


def _some_rows(header: tuple[str, ...], rows: Sequence[Sequence[object]]) -> None:
    if rows:
        say("")
        print_table(header, rows[:_ROWS_SHOWN])
    if len(rows) > _ROWS_SHOWN:
        say(f"and {len(rows) - _ROWS_SHOWN} more; --json lists them all", dim=True)


def _explanation(answer: Answer) -> None:
    explanation = answer.explanation
    tables = {
        ("Words", "Read as", "Meaning"): [(span.text, span.role, span.meaning) for span in explanation.spans],
        ("Concept", "Kind of record", "Verdict"): explanation.concepts,
        ("Runner-up", "Probability"): explanation.runners_up,
    }
    say(f"\nForm: {answer.logical_form or 'none'}\nStatus: {answer.status}, confidence {answer.confidence:.2f}")
    for header, rows in tables.items():
        if rows:
            say("")
            print_table(header, rows)
