"""The lines about the person, the span of the records, stays, problems, drugs, allergies and vaccines."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from fhirqa.grammar.tree import Call, Form, Lambda, Name, Text
from fhirqa.qa.execution.executor import records_of
from fhirqa.qa.execution.operators.values import Scope
from fhirqa.qa.phrasing import records as phrasing
from fhirqa.qa.summary.values import Line
from fhirqa.records.model.chart import Event, Kind
from fhirqa.records.model.quantity import Quantity

Lines = Callable[[Sequence[Event], Form], list[Line]]
X = Name("x")
_FACTS_FIRST = ("Sex", "Age", "Age at death", "Date of birth", "Death")


def of_kinds(kinds: str) -> Call:
    return Call("of_kind", (X, Text(kinds) if " " in kinds else Name(kinds)))


def line_of(label: str, records: Iterable[Event], form: Form, text: str = "", notes: Iterable[str] = ()) -> Line:
    """With the value and the time of the first record."""
    records = tuple(records)
    first, note = records[0], "; ".join(dict.fromkeys(filter(None, (*notes, records[0].remark))))
    time = first.time.text if first.time else None
    line = Line(label=label, text=text, time=time, note=note, logical_form=str(form), records=records)
    if isinstance(first.value, Quantity):
        return replace(line, value=first.value.value, unit=first.value.unit or None, comparator=first.value.comparator)
    return replace(line, value=first.value if isinstance(first.value, bool) else text or None)


def person(records: Sequence[Event], form: Form) -> list[Line]:
    facts = {one.concept.name: one for one in records if one.reference.startswith("Patient/")}
    names = dict.fromkeys(name for name in (*_FACTS_FIRST, *facts) if name in facts)
    lines = (line_of(name, [facts[name]], form, phrasing.result(facts[name]) or "yes, with no date") for name in names)
    return [replace(line, time=None) for line in lines]


def span(kinds: str, scope: Scope) -> Iterator[Line]:
    ends = {
        "First record": ("first", of_kinds(kinds)),
        "Last record": ("last", of_kinds(kinds)),
        "Last visit": ("last", Call("in_class", (X, Name("visit")))),
    }
    for label, (end, condition) in ends.items():
        every = Lambda("x", (condition,))
        if dated := [one for one in records_of(every, scope).sure if one.time]:
            record = (min if end == "first" else max)(dated, key=lambda one: one.order[0])
            line = line_of(label, [record], Call(end, (every, Name("1"))), phrasing.name(record))
            yield replace(line, value=line.text, unit=None, comparator=None, note="")


def stays(records: Sequence[Event], form: Form) -> list[Line]:
    def line(stay: Event) -> Line:
        is_in_icu = any("icu" in one.flags for one in (stay, *stay.parts))
        destination = dict(stay.facts).get("discharge_destination")
        notes = (_reasons(stay), "with intensive care" * is_in_icu, f"discharge: {destination}" if destination else "")
        end = f"until {stay.end.date}" if stay.end else "in progress" if stay.current else "no end recorded"
        return line_of(_capitalised(phrasing.name(stay)), [stay], form, notes=(end, *notes))

    return [line(stay) for stay in reversed(records)]


def problems(records: Sequence[Event], form: Form) -> list[Line]:
    """The latest first and, of those of one time, the one recorded most often."""

    def line(own: list[Event]) -> Line:
        last = own[0]
        said = "recorded" if last.time_is_entry else "onset"
        notes = ("unconfirmed" * last.uncertain, _repeats(own, "record") or (said if last.time else ""))
        # The part's title says that a visit's diagnosis may be over.
        told = replace(last, remark="") if "may be over" in last.flags else last
        return replace(line_of(phrasing.name(last), [told], form, notes=notes), records=tuple(own))

    return [line(own) for own in _grouped(records, lambda one: one.uncertain)]


def drugs(records: Sequence[Event], form: Form) -> list[Line]:
    """Current orders of one drug are apart where their doses differ. Of those with no status, the last is given."""

    def line(own: list[Event]) -> Line:
        source = "ordered" if own[0].kind is Kind.PRESCRIPTION else "reported"
        notes = (source, own[0].status * (own[0].status != "active"), _reasons(own[0]), _repeats(own, "record"))
        # A hospital's list would be mostly such remarks, each with two long ids.
        is_disputed = own[0].current is None and own[0].remark
        told = replace(own[0], remark="other records disagree") if is_disputed else own[0]
        return replace(line_of(phrasing.name(told), [told], form, phrasing.result(told), notes), records=tuple(own))

    return [line(own) for own in _grouped(records, lambda one: one.current and (one.dose, one.instructions))]


def allergies(records: Sequence[Event], form: Form) -> list[Line]:
    def line(own: list[Event]) -> Line:
        reactions = ", ".join(dict.fromkeys(reaction.name for one in own for reaction in one.reactions))
        notes = [flag for flag in ("critical", "severe") if any(flag in one.flags for one in own)]
        notes += ["unconfirmed"] * all(one.uncertain for one in own)
        return line_of(phrasing.name(own[0]), own, form, reactions, notes)

    return [line(own) for own in _grouped(records)]


def vaccines(records: Sequence[Event], form: Form) -> list[Line]:
    return [line_of(phrasing.name(own[0]), own, form, notes=[_repeats(own, "dose")]) for own in _grouped(records)]


def _grouped(records: Sequence[Event], apart_by: Callable[[Event], object] = lambda _: None) -> list[list[Event]]:
    """By name. The latest group comes first, and the latest record in each."""
    groups: dict[object, list[Event]] = {}
    for record in reversed(records):
        groups.setdefault((phrasing.name(record).casefold(), apart_by(record)), []).append(record)
    return sorted(groups.values(), key=lambda own: (-own[0].order[0], -len(own), own[0].concept.name))


def _repeats(own: list[Event], noun: str) -> str:
    first, last = own[-1].time, own[0].time
    since = f" since {first.date}" if first and last and first.date != last.date else ""
    return f"{phrasing.counted(len(own), noun)}{since}" if own[1:] else ""


def _reasons(record: Event) -> str:
    return f"for {phrasing.joined([one.name for one in record.reasons], 'and', 2)}" if record.reasons else ""


def _capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
