"""A logical form as steps in plain words. It needs no entry for a new operator."""

from collections.abc import Iterable

from fhirqa.grammar.tree import Call, Codes, Form, Lambda
from fhirqa.grammar.types import Type
from fhirqa.qa.execution.operators import OPERATORS, SIGNATURES
from fhirqa.qa.phrasing import conditions
from fhirqa.qa.phrasing import records as phrasing
from fhirqa.records.model.chart import Event

# Only where an operator's own name would not do. One with {} for its further arguments is the whole step.
_WORDS = {
    "max": "highest",
    "min": "lowest",
    "delta": "there is one",
    "exists": "there is one",
    "every": "the last condition holds of every one",
    "summary": "whole list",
    "time_since": "time since then",
    "negation": "the answer is no",
    "nth": "take number {}, from the earliest",
    "nth_last": "take number {}, from the latest",
    "is_greater": "say whether it is greater than {}",
    "is_less": "say whether it is less than {}",
    "difference": "give the difference between it and {}",
    "is_equal": "say whether it is equal to {}",
    "is_between": "say whether it is between: {}",
    "spread": "give the gap between it and {}",
    "time_between": "give the time between it and {}",
    "came_first": "say which came first: it or {}",
    "came_last": "say which came last: it or {}",
    "closest": "take the one closest to {}",
    "closest_to": "take the one closest to {}",
    "each": "whole set",
    "ending": "end of it",
    "share": "share that meet the last condition",
    "union": "add {}",
    "together": "also give {}",
    "in_unit": "convert to {}",
    "periods": "work out by period: {}",
    "by_period": "work out by period: {}",
    "either": "say whether that holds, or else {}",
    "both": "say whether that holds, and also {}",
}


def steps(form: Form, events: Iterable[Event]) -> list[str]:
    """`events` give the form's codes their names."""
    concepts = dict.fromkeys(concept for event in events for concept in event.concepts)
    names = {code: phrasing.plain(one.name) for one in concepts for code in (*one.codes, one.text_code)}
    return [step[:1].upper() + step[1:] for step in _steps(form, names)]


def _steps(form: Form, names: dict[str, str]) -> list[str]:
    if isinstance(form, Lambda):
        return _steps_of_set(form, names)
    if isinstance(form, Call):
        return [*_steps(form.arguments[0], names), _last_step(form, names)]
    return [_argument(form, names)]


def _steps_of_set(form: Lambda, names: dict[str, str]) -> list[str]:
    calls = [one for one in form.conditions if isinstance(one, Call)]
    source = next((one for one in calls if one.operator == "among"), None)
    if source:
        start, filters = _steps(source.arguments[1], names), [one for one in calls if one is not source]
    else:
        subjects = [_subject(one, names) for one in calls if OPERATORS[one.operator].pool]
        start = [" ".join(("find the records", *subjects))]
        filters = [one for one in calls if not OPERATORS[one.operator].pool]
    return [*start, *(f"keep only: {_said(one, names)}" for one in filters)]


def _last_step(call: Call, names: dict[str, str]) -> str:
    returns = SIGNATURES[call.operator].returns
    if returns is Type.TRUTH:
        return f"say whether it is {_said(call, names)}"
    words = _WORDS.get(call.operator, call.operator.replace("_", " "))
    given = [_argument(one, names) for one in call.arguments[1:]]
    if "{}" in words:
        return words.format(", ".join(given))
    words = " ".join((words, *(one if one.startswith("[") else f"({one})" for one in given)))
    if OPERATORS[call.operator].yes_or_no:
        return f"say whether {'' if call.operator in _WORDS else 'it '}{words}"
    return f"{'take' if returns in (Type.EVENT, Type.EVENTS) else 'give'} the {words}"


def _said(call: Call, names: dict[str, str]) -> str:
    if SIGNATURES[call.operator].is_connective:
        return conditions.connected(
            call.operator, [_said(one, names) for one in call.arguments if isinstance(one, Call)]
        )
    return conditions.said(call.operator, [_argument(one, names) for one in call.arguments[1:]])


def _subject(call: Call, names: dict[str, str]) -> str:
    first, *others = [_argument(one, names) for one in call.arguments[1:]] or [""]
    own = call.operator.removeprefix("has_").replace("_", " ")
    words = {"concept": f"of {first}", "of kind": f"filed as {first.replace('_', ' ')}"}.get(own, f"({own}: {first})")
    return f"{words} ({', '.join(others)})" if others else words.strip()


def _argument(form: Form, names: dict[str, str]) -> str:
    if isinstance(form, Codes):
        return phrasing.listed([names.get(code, code.removeprefix("text|")) for code in sorted(form.codes)])
    if isinstance(form, Call | Lambda):
        return f"[{', '.join(_steps(form, names))}]"
    return form.text
