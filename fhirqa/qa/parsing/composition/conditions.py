"""The conditions that need no other record: limits, ages and relatives."""

from dataclasses import replace

from fhirqa.grammar.tree import Call, Name, Text
from fhirqa.package_data import phrases
from fhirqa.qa.parsing.composition.queries import (
    Misfit,
    is_bare_comparison,
    limit_of,
)
from fhirqa.qa.parsing.composition.selections import call, number_in
from fhirqa.qa.parsing.concepts.subjects import Subject, X
from fhirqa.qa.parsing.reading.marks import Mark
from fhirqa.qa.parsing.roles import OPERATOR_OF
from fhirqa.qa.parsing.wording import WORDING, has_word
from fhirqa.records.model.chart import MEDICATIONS, RESULTS, Kind

_LASTING_LIMITS = {
    "above": "longer_than",
    "below": "shorter_than",
    "at_least": "lasts_at_least",
    "at_most": "lasts_at_most",
}
_FROM_AN_AGE = {"after": 0, "since": 0, "from": 0, "at_least": 0, "above": 1}  # how many years after that birthday
_BEFORE_AN_AGE = {"before": 0, "to": 0, "below": 0, "at_most": 1}


def relative_in(mark: Mark) -> str:
    for relative, others in WORDING["relatives"].items():
        if has_word(mark.text, (relative, *phrases(others))) and not has_word(mark.text, ("law", "step", "half")):
            return str(relative)
    raise Misfit(mark)


def within_limit(mark: Mark, subject: Subject) -> Call:
    limit = limit_of(mark)
    if is_bare_comparison(mark) or limit.is_count or len(limit.measures) != 1 + (mark.role == "range"):
        raise Misfit(mark)
    measures = map(Text, limit.measures)
    if limit.is_length and not subject.kinds <= RESULTS | {Kind.PERSON}:
        if mark.role not in _LASTING_LIMITS:
            raise Misfit(mark)
        return call(_LASTING_LIMITS[mark.role], X, *measures)
    is_a_dose = mark.role == "equal" and subject.kinds <= MEDICATIONS
    return call("has_dose" if is_a_dose else OPERATOR_OF[mark.role], X, *measures)


def ends_of(ages: Mark) -> list[Mark]:
    return [replace(ages, text=one) for one in ages.text.split(" to ")]


def at_an_age(relation: str, age: Mark) -> Call:
    if relation == "range":
        return call("both", *map(at_an_age, ("at_least", "at_most"), ends_of(age)))
    years = int(number_in(age).text)
    if has_word(age.text, ("month", "week", "day", "older", "younger", "over", "under", "past", "to", "and")):
        raise Misfit(age)
    if relation in _FROM_AN_AGE:
        return call("from_age", X, Name(str(years + _FROM_AN_AGE[relation])))
    if relation in _BEFORE_AN_AGE:
        return call("before_age", X, Name(str(years + _BEFORE_AN_AGE[relation])))
    if relation != "during":
        raise Misfit(age)
    return call("both", at_an_age("at_least", age), at_an_age("at_most", age))
