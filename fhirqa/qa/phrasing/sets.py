"""Sets of records, picks and conditions in words."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fhirqa.qa.execution.amounts import units_in_use
from fhirqa.qa.execution.derived import Ending, Period
from fhirqa.qa.execution.operators.aggregates import counted_once
from fhirqa.qa.execution.operators.scopes import discharge_orders, stay_of
from fhirqa.qa.execution.operators.values import Condition, Events, Length, Measure, Pick, Wanted, Window
from fhirqa.qa.execution.results import Duration
from fhirqa.qa.phrasing import conditions as wording
from fhirqa.qa.phrasing.records import (
    STAYS,
    brief,
    describe,
    joined,
    length_words,
    name,
    ordinal,
    period_noun,
    plain,
    plural,
    sentence,
)
from fhirqa.records.model.chart import MEDICATIONS, Event, Kind
from fhirqa.records.model.quantity import Quantity

# What one record of a concept is called, and the word that leads to the concept.
_RECORD_NOUNS = {
    Kind.OBSERVATION: ("result", "for"),
    Kind.REPORT: ("result", "for"),
    Kind.PRESCRIPTION: ("order", "for"),
    Kind.ADMINISTRATION: ("dose", "of"),
    Kind.IMMUNIZATION: ("dose", "of"),
}
_CLASS_NOUNS = STAYS | {
    "ward": "ward stay",
    "lab": "lab result",
    "microbiology": "microbiology result",
    "vital": "vital sign",
    "intake": "intake record",
    "output": "output record",
    "encounter": "visit",
    "administration": "given dose",
    "dispense": "dispensed medication",
    "family_history": "family history record",
    "person": "personal detail",
}
_SELECTORS = {"max": "highest", "min": "lowest", "each": "latest"}
_CONCEPTS = ("has_concept", "has_family_history", "has_doctor")
_NAMED_AT_MOST = 3


@dataclass(frozen=True)
class SetWords:
    """The parts of "the last 3 abnormal results for Potassium since 2020"."""

    noun: str = "record"
    link: str = "of"
    subject: str = ""  # empty where the noun says what they are
    asked: str = ""  # the subject in the question's words
    adjectives: tuple[str, ...] = ()
    modifiers: tuple[str, ...] = ()
    end: str = ""  # "first" or "last"

    def _phrase(self, head: str) -> str:
        return " ".join((*self.adjectives, head, *self.modifiers))

    def head(self, number: int, with_subject: bool = True) -> str:
        noun = self.noun if number == 1 else plural(self.noun)
        return self._phrase(f"{noun} {self.link} {self.subject}" if self.subject and with_subject else noun)

    def counted(self, number: int, with_subject: bool = True) -> str:
        lead = f"the {self.end} {number}".removesuffix(" 1") if self.end else str(number)
        return f"{lead} {self.head(number, with_subject)}"

    def the(self, number: int, with_subject: bool = True) -> str:
        if self.end:
            return self.counted(number, with_subject)
        return f"the {number} {self.head(number, with_subject)}" if number > 1 else f"the {self.head(1, with_subject)}"

    @property
    def bare(self) -> str:
        """As it follows "no record of"."""
        return self._phrase(self.asked or self.subject) if self.subject else f"any {self._phrase(self.noun)}"


def words_for(events: Events) -> SetWords:
    if events.step is None:
        return _with_filters(subject_words(events), events)
    source, *others = events.step.inputs
    words = words_for(source)
    if events.step.name == "periods":
        things = words.head(2) if others[0].startswith("count") or not words.subject else words.bare
        return SetWords(period_noun(*others), "of", things)
    if events.step.name == "union":
        return SetWords(subject=" or ".join(one.bare.removeprefix("any ") for one in (words, words_for(others[0]))))
    return replace(_reopened(source), end=events.step.name)


def _reopened(events: Events) -> SetWords:
    """For a set that is narrowed again: "the last 3 results" becomes "results among the last 3"."""
    words = words_for(events)
    if not (words.end and events.sure):
        return replace(words, end="")
    among = f"among {words.counted(size(events), with_subject=False)}"
    return replace(words, adjectives=(), modifiers=(among,), end="")


def size(events: Events) -> int:
    return len(counted_once(events.sure))


def filters_of(events: Events) -> list[Condition]:
    return [one for one in events.conditions if not one.pool]


def subject_words(events: Events) -> SetWords:
    """What a λ's records are, before its filters."""
    subjects = [leaf for one in events.conditions if one.pool for leaf in one.leaves()]
    found = [*events.sure, *events.unsure, *events.passed_over]
    cultures = tuple(predicate(one) for one in subjects if one.name == "grew_in")
    if (source := events.source) is not None:
        others = (predicate(one) for one in events.conditions if one.pool and one.arguments[0] is not source)
        words = words_for(source) if len(events.conditions) == 1 else _reopened(source)
        return replace(words, modifiers=(*words.modifiers, *others))
    if concepts := [one for one in subjects if one.name in _CONCEPTS]:
        return replace(_concept_words(concepts, found), modifiers=cultures)
    nouns = _class_nouns(subjects)
    if len(nouns) == 1 or cultures:
        return SetWords("organism" if cultures else nouns[0], modifiers=cultures)
    return SetWords(subject=joined(nouns, "or")) if 0 < len(nouns) <= _NAMED_AT_MOST else SetWords()


def _class_nouns(subjects: list[Condition]) -> list[str]:
    # Of several classes or kinds, the class is the narrower.
    classes = [one for one in subjects if one.name == "in_class"] or [one for one in subjects if one.name == "of_kind"]
    names = dict.fromkeys(word for one in classes for word in one.arguments[0].split())
    if names.keys() & {"medication"} or len(names.keys() & {"prescription", "medication_statement"}) > 1:
        names = {"medication": None} | {one: None for one in names if one not in MEDICATIONS}
    return [_CLASS_NOUNS.get(one, one.replace("_", " ")) for one in names]


def _concept_words(concepts: list[Condition], found: list[Event]) -> SetWords:
    wanted: list[Wanted] = [one.arguments[0] for one in concepts]
    asked = " or ".join(one.asked for one in wanted) if all(one.asked for one in wanted) else ""
    said = " or ".join(map(_argument, wanted))
    samples = {(one.kind, one.concept, one.relative): one for one in found}.values()
    names, kinds = sorted({name(one) for one in samples}), {one.kind for one in samples}
    if concepts[0].name == "has_doctor":
        return SetWords(link="with", subject=said, asked=f"care by {said}")
    if concepts[0].name == "has_family_history":
        return SetWords(subject=f"{said} in the family")
    nouns = {_RECORD_NOUNS.get(kind) for kind in kinds}
    noun, link = (nouns.pop() if len(nouns) == 1 else None) or ("record", "of")
    return SetWords(noun, link, names[0] if len(names) == 1 and len(wanted) == 1 else said, asked or said)


def _with_filters(words: SetWords, events: Events) -> SetWords:
    filters = filters_of(events)
    adjectives = (wording.ADJECTIVES[one.name] for one in filters if one.name in wording.ADJECTIVES)
    after = [one for one in filters if one.name not in wording.ADJECTIVES]
    # "Before the admission after the operation" would be one landmark.
    leads = ["", *("and " * any(isinstance(own, Pick) for own in one.arguments) for one in after)]
    modifiers = (lead + predicate(one, events) for lead, one in zip(leads, after, strict=False))
    return replace(
        words,
        adjectives=tuple(dict.fromkeys((*adjectives, *words.adjectives))),
        modifiers=(*modifiers, *words.modifiers),
    )


def predicate(condition: Condition, events: Events | None = None) -> str:
    """As it follows "is". A bare number was read in the unit of `events`, and says so."""
    arguments = condition.arguments
    if arguments and isinstance(first := arguments[0], Condition):
        if condition.name == "negation" and first.name == "has_concept":
            return f"other than {predicate(first)}"
        return wording.connected(condition.name, [predicate(one, events) for one in arguments])
    if condition.name == "at_discharge" and any(
        discharge_orders(stay_of(one, condition.scope), condition.scope) for one in arguments[0].landmarks
    ):
        return wording.MARKED_FOR_DISCHARGE.format(landmark(arguments[0]))
    return wording.said(condition.name, [_argument(one, events) for one in arguments])


def _argument(given: object, events: Events | None = None) -> str:
    match given:
        case Wanted():
            names = list(dict.fromkeys(map(plain, given.names)))
            return given.asked or joined(names, "or", _NAMED_AT_MOST) or "that"
        case Window(text):
            if text[:1].isdigit():
                return f"{'on' if len(text) >= len('2020-01-01') and text[:4].isdigit() else 'in'} {text}"
            return f"in the {text}" if text.lower().startswith(("past ", "previous ")) else text
        case Measure(text, quantities):
            in_use = units_in_use((*events.sure, *events.passed_over)) if events and not quantities[0].unit else {}
            unit = str(Quantity(0, next(iter(in_use.values()), ""))).removeprefix("0")
            return text + unit
        case Length(text):
            return text
        case Events():
            words = words_for(given)
            return words.the(size(given)) if given.sure else words.head(2)
        case Pick():
            return landmark(given)
    return str(given).replace("_", " ")


def landmark(pick: Pick) -> str:
    if pick.landmarks[1:]:
        lead = "the end of any" if isinstance(pick.event, Ending) else "any"
        return f"{lead} of {words_for(pick.among).the(size(pick.among))}"
    event = pick.event
    days = " to ".join(dict.fromkeys(moment.date for moment in (event.time, event.end) if moment)) or "no date"
    if isinstance(event, Period):
        return days
    what = next((f"the {noun}" for flag, noun in STAYS.items() if flag in event.flags), name(event))
    return f"{'the end of ' * isinstance(event, Ending)}{what} ({days})"


def adjective(pick: Pick) -> str:
    if pick.selector in ("nth", "nth_last"):
        return nth_words(pick.selector, pick.argument)
    return _SELECTORS.get(pick.selector, pick.selector)


def nth_words(selector: str, number: int) -> str:
    return ordinal(number) + " latest" * (selector == "nth_last")


def aside(pick: Pick) -> str:
    """ ", the latest of 3 results in 2020", so that a reader knows that there are others."""
    words, number = words_for(pick.among), size(pick.among)
    # The record's own name says what it is, unless it is one of a wider class.
    with_subject = isinstance(pick.event, Period) and not pick.event.concept.names
    target = ""
    if pick.selector == "closest":
        target = f" to {pick.argument.text if isinstance(pick.argument, Window) else landmark(pick.argument)}"
    if number == 1:
        is_narrowed = (words.adjectives or words.modifiers) and not words.end
        return f", the only {words.head(1, with_subject)}" if is_narrowed else ""
    if pick.selector == "each" and pick.event.time != pick.among.sure[-1].time:
        return f", one of {words.counted(number, with_subject)}"
    length = f" at {length_words(pick.argument)}" if isinstance(pick.argument, Duration) else ""
    return f",{length} the {adjective(pick)}{target} of {words.counted(number, with_subject)}"


def picked(pick: Pick) -> str:
    return describe(pick.event) + aside(pick)


def no_record(events: Events) -> str:
    """With the nearest miss, if there is one."""
    source = events.step.inputs[0] if events.step and events.step.name != "union" else events.source
    if source is not None and not events.passed_over and not source.sure:
        return no_record(source)
    text = f"no record of {words_for(events).bare}"
    if not (missed := counted_once(events.passed_over)):
        return text
    kind = subject_words(events) if events.conditions else SetWords()
    which = f"the latest of {len(missed)} {plural(kind.noun)}" if missed[1:] else f"the only {kind.noun}"
    return f"{text}. {sentence(f'{which}: {describe(missed[-1])}')}"


def values_of(records: Sequence[Event], words: SetWords, at_most: int = 6) -> str:
    """The latest first, without a name that the set's own words give."""
    shown = records[: -at_most - 1 : -1]
    given = (words.subject.casefold(), words.noun.casefold())
    with_name = not all(isinstance(one, Period) or name(one).casefold() in given for one in shown)
    told = "; ".join(brief(one, with_name) for one in shown)
    return told + (f"; and {len(records) - at_most} more" if len(records) > at_most else "")
