"""Conditions on the state of a record: going on or over, normal or not."""

from fhirqa.normalizer.text.words import TOKEN, fold
from fhirqa.package_data import phrases, read_toml
from fhirqa.qa.execution.amounts import goes_beyond
from fhirqa.qa.execution.operators.cultures import culture_outcome
from fhirqa.qa.execution.operators.registry import operator
from fhirqa.qa.execution.truth import Truth, any_true, opposite
from fhirqa.records.model.chart import LASTING, MEDICATIONS, Event, Kind
from fhirqa.records.model.quantity import Quantity

_ANSWERS = read_toml("qa/data/taggers.toml")["answers"]
_TENSES = {name: set(phrases(_ANSWERS[name])) for name in ("unknown", "no", "past", "yes")}


def _flagged(event: Event, flag: str, *contraries: str) -> Truth:
    if flag in event.flags:
        return True
    return False if event.flags.intersection(contraries) else None


@operator(in_paper=())
def is_current(event: Event) -> Truth:
    """The record says that it is going on."""
    # One finished dose or session does not say whether a treatment goes on.
    return event.current if event.kind in LASTING or event.kind is Kind.ENCOUNTER else event.current or None


@operator(in_paper=())
def is_open(event: Event) -> Truth:
    """Nothing says that it is over."""
    if event.kind in MEDICATIONS:
        return is_current(event)
    if "may be over" in event.flags:
        return None if event.current is None else event.current
    return event.kind not in LASTING or event.current is not False


@operator()
def is_healed(event: Event) -> Truth:
    return opposite(is_current(event))


def _beyond_range(event: Event, limit: Quantity | None, upward: bool) -> Truth:
    if not (isinstance(event.value, Quantity) or event.spread) or not (event.normal_low or event.normal_high):
        return None
    # Where normal is "<150", 150 is high.
    return goes_beyond(event, limit, upward, limit.comparator in ("<", ">")) if limit else False


@operator()
def is_high(event: Event) -> Truth:
    """By the record's own flag or reference range; no range is ever assumed."""
    if (flagged := _flagged(event, "high", "low", "normal")) is not None:
        return flagged
    return any_true(*map(is_high, event.parts)) if event.parts else _beyond_range(event, event.normal_high, True)


@operator()
def is_low(event: Event) -> Truth:
    if (flagged := _flagged(event, "low", "high", "normal")) is not None:
        return flagged
    return any_true(*map(is_low, event.parts)) if event.parts else _beyond_range(event, event.normal_low, False)


@operator()
def is_abnormal(event: Event) -> Truth:
    if (flagged := _flagged(event, "abnormal", "normal")) is not None:
        return flagged
    return any_true(*map(is_abnormal, event.parts)) if event.parts else any_true(is_high(event), is_low(event))


@operator()
def is_normal(event: Event) -> Truth:
    return opposite(is_abnormal(event))


@operator()
def is_positive(event: Event) -> Truth:
    if isinstance(event.value, bool):
        return event.value
    if (grown := culture_outcome(event)) is not None:
        return grown
    flagged = _flagged(event, "positive", "negative")
    return any_true(*map(is_positive, event.parts)) if flagged is None and event.parts else flagged


@operator()
def is_negative(event: Event) -> Truth:
    return opposite(is_positive(event))


@operator()
def is_large(event: Event) -> Truth:
    flagged = _flagged(event, "large", "small")
    return is_high(event) if flagged is None else flagged


@operator()
def is_serious(event: Event) -> Truth:
    return True if "critical" in event.flags else _flagged(event, "severe", "mild", "normal")


@operator()
def is_significant(event: Event) -> Truth:
    return is_serious(event) or is_abnormal(event)


@operator(in_paper=())
def affirms(event: Event, phrase: str) -> Truth:
    """Its value says that this holds: "Never smoker" is a no to "smoker", and a yes to "non-smoker"."""
    return _affirms(event, phrase, ever=False)


@operator(in_paper=())
def affirmed(event: Event, phrase: str) -> Truth:
    """The same, where "former" is a yes too."""
    return _affirms(event, phrase, ever=True)


def _affirms(event: Event, phrase: str, ever: bool) -> Truth:
    if not isinstance(event.value, str):
        return event.value if isinstance(event.value, bool) else None
    asked, said = (set(TOKEN.findall(fold(text))) for text in (phrase, event.value))
    asked = {_ANSWERS["same"].get(word, word) for word in asked}
    wanted, given = (
        next((one for one in ("unknown", "no", "past", "yes") if own & _TENSES[one]), "") for own in (asked, said)
    )
    if given == "unknown":
        return None
    if event.kind is Kind.PERSON:
        is_named = asked <= said and wanted == given
        return is_named or (False if event.concept.name in _ANSWERS["closed"] else None)
    if not given:
        return True if asked <= said else None
    return given == (wanted or "yes") or (ever and given == "past" and not wanted)
