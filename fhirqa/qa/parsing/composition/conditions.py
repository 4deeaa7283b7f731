"""The conditions that need no other record: states, limits, dates, ages, reasons and relatives."""

from dataclasses import replace

from fhirqa.grammar.tree import Call, Name, Text
from fhirqa.normalizer.linking.catalogue import Catalogue
from fhirqa.normalizer.text.words import words
from fhirqa.package_data import phrases
from fhirqa.qa.parsing.composition.queries import (
    Misfit,
    Modifier,
    is_bare_comparison,
    limit_of,
)
from fhirqa.qa.parsing.composition.selections import Selection, call, joined, number_in
from fhirqa.qa.parsing.concepts.linking import files_naming, is_charted
from fhirqa.qa.parsing.concepts.subjects import Subject, X
from fhirqa.qa.parsing.reading.marks import Mark
from fhirqa.qa.parsing.roles import CONDITIONS, LIMITS, NAMES, OPERATOR_OF, STAYS
from fhirqa.qa.parsing.wording import WORDING, has_word, is_plural, small_words
from fhirqa.records.model.chart import MEDICATIONS, RESULTS, Kind

_LASTING_LIMITS = {
    "above": "longer_than",
    "below": "shorter_than",
    "at_least": "lasts_at_least",
    "at_most": "lasts_at_most",
}
_FROM_AN_AGE = {"after": 0, "since": 0, "from": 0, "at_least": 0, "above": 1}  # how many years after that birthday
_BEFORE_AN_AGE = {"before": 0, "to": 0, "below": 0, "at_most": 1}


def of_the_record(mark: Mark, selection: Selection) -> Call | None:
    """None for a mark that is no condition, or that says no more than the subject does."""
    query, subject = selection.query, selection.subject
    match mark.role:
        case "relative":
            return call("of_relative", X, Name(relative_in(mark)))
        case "current":
            return None if subject.kinds <= RESULTS | {Kind.PERSON} else call("is_current", X)
        case "end" if mark not in query.marks:
            return call("is_healed", X)
        case "readmission":
            within = [Text(limit_of(one).measures[0]) for one in query.of("length") if limit_of(one).measures]
            return call("is_readmission", X, *within)
        case "aged":
            return at_an_age("during", mark)
        case "positive" if query.has("germ"):
            return None
    if mark.role in LIMITS:
        return _within_limit(mark, subject)
    return call(OPERATOR_OF[mark.role], X) if mark.role in CONDITIONS else None


def against_a_drug(mark: Mark, selection: Selection) -> Call | None:
    """How a culture was tested, or fared. None for a drug that is itself the subject."""
    query = selection.query
    if mark.role != "drug":
        if not query.has("drug"):
            raise Misfit(mark)
        return call(OPERATOR_OF[mark.role], X, Text(query.of("drug")[0].text))
    if selection.is_results and query.has("resistant", "susceptible", "susceptibility"):
        return call("tested_against", X, Text(mark.text))
    if selection.is_results and query.has("germ", "sample"):
        raise Misfit(mark)
    return None


def at_a_date(date: Mark, selection: Selection, is_about_the_start: bool) -> Call:
    head, (opening, _, day) = selection.query.head, date.text.partition(" ")
    is_of_one_stay = head and head.role in STAYS and not is_plural(head.text)
    if is_of_one_stay and opening.lower() in small_words("onwards") and day:  # "the stay starting 25 Jan"
        return call("time_within", X, Text(day))
    return call(selection.window_operator(is_about_the_start), X, Text(date.text))


def by_a_date(modifier: Modifier) -> Call:
    """A joint and its date are one time frame."""
    word = {"during": "", "from": "since ", "to": "until "}.get(modifier.role, f"{modifier.role} ")
    return call("time_within", X, Text(word + modifier.query.marks[0].text))


def for_a_reason(modifier: Modifier, catalogue: Catalogue) -> Call:
    reasons = names_in(modifier)
    for one in reasons:  # an unknown name would match no reason, and so give "no record"
        if not (files_naming(words(_treated(one))) or is_charted(one.text, catalogue)):
            raise Misfit(one)
    return joined("either", [call("has_reason", X, Text(_treated(one))) for one in reasons])


def _treated(mark: Mark) -> str:
    return next((own for own, said in WORDING["treated"].items() if mark.plain in phrases(said)), mark.text)


def names_in(modifier: Modifier) -> list[Mark]:
    marks = [one for one in modifier.query.everything() if one.role not in ("and", "or")]
    if (odd := [one for one in marks if one.role not in NAMES]) or not marks:
        raise Misfit(modifier.joint, *odd)
    return marks


def relative_in(mark: Mark) -> str:
    for relative, others in WORDING["relatives"].items():
        if has_word(mark.text, (relative, *phrases(others))) and not has_word(mark.text, ("law", "step", "half")):
            return str(relative)
    raise Misfit(mark)


def _within_limit(mark: Mark, subject: Subject) -> Call:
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
