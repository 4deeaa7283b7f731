"""Whether the people that a question names are the chart's patient."""

import re
from dataclasses import replace
from itertools import pairwise

from fhirqa.normalizer.text.words import fold
from fhirqa.package_data import phrases
from fhirqa.qa.answer import Abstention, Status
from fhirqa.qa.execution.views import View
from fhirqa.qa.parsing.concepts.linking import is_charted
from fhirqa.qa.parsing.reading.marks import Mark, Marking
from fhirqa.qa.parsing.roles import PEOPLE
from fhirqa.qa.parsing.wording import WORDING, has_word, small_words
from fhirqa.records.model.chart import Event, Kind

_FAMILY = {"kin", "relative"}
_POSSESSIVE = re.compile(r"['’]s$")


def about_the_patient(marking: Marking, view: View) -> tuple[list[Mark], str]:
    """The marks without those of the patient, and a remark. Kin who cannot be the patient become relatives."""
    _check_no_one_else(marking)
    _check_not_only_anothers_story(marking)
    marks, remark, gap = list[Mark](), "", tuple[str, ...]()
    for mark, following in zip(marking.marks, (*marking.marks[1:], None), strict=False):
        if mark.role in _FAMILY and following and following.role in _FAMILY and not following.gap:
            continue  # "my" of "my brother"
        if mark.role == "person":
            _check_name(mark, view)
        if mark.role == "relative" and _may_be_the_patient(mark, marking, view):
            raise _patient_or_relative(mark)
        if mark.role == "kin" and _is_someone_else(mark, marking, view):
            mark = replace(mark, role="relative")
        elif mark.role == "kin":
            remark = f' (Read "{_POSSESSIVE.sub("", mark.text)}" as the patient.)'
        if mark.role in PEOPLE:
            gap += mark.gap
        else:
            marks.append(replace(mark, gap=gap + mark.gap))
            gap = ()
    # Only a relative's conditions are kept, so nothing else can be told of one.
    if (relatives := [one for one in marks if one.role == "relative"]) and marking.of(
        "test", "drug", "vaccine", "fact", "procedure", "age"
    ):
        raise _someone_else(relatives[0])
    return marks, remark


def _check_not_only_anothers_story(marking: Marking) -> None:
    """ "My friend had gout. Have I?" turns to the patient, and "my friend had gout. When was that?" never does."""
    for mark in marking.of("problem", "procedure")[:1]:
        told = [word for word in mark.gap if word not in small_words("articles")][-2:]
        is_theirs = len(told) == 2 and told[0] in small_words("other_people") and told[1] in ("has", "had")
        if is_theirs and small_words("the_patient").isdisjoint(marking.unmarked[marking.unmarked.index(told[0]) :]):
            raise _someone_else(Mark("person", told[0]))


def _check_no_one_else(marking: Marking) -> None:
    """ "Did her doctor prescribe it?" is about her, and "does her doctor have it?" is not."""
    is_done_by_them = marking.of("prescribed", "given", "start", "end", "who", "any_order", "any_visit", "visit")
    for owner, word in pairwise(marking.unmarked):
        if owner in small_words("third_person") and word in small_words("other_people") and not is_done_by_them:
            raise _someone_else(Mark("person", word))


def _check_name(mark: Mark, view: View) -> None:
    own = {word for name in view.section.patient.names for word in re.findall(r"[^\W\d_]+", fold(name))}
    said = set(re.findall(r"[^\W\d_]{2,}", fold(mark.text))) - small_words("titles")
    if not said <= own:
        raise _someone_else(mark)


def _is_someone_else(mark: Mark, marking: Marking, view: View) -> bool:
    if _is_of_the_patient(mark):
        return True
    sex = view.section.patient.gender
    if any(
        has_word(mark.text, phrases(words))
        for own, words in WORDING["kin"].items()
        if sex in WORDING["kin"] and own != sex
    ):
        return True
    names = {own: (own, *phrases(others)) for own, others in WORDING["relatives"].items()}
    if marking.of("problem") and any(has_word(mark.text, names.get(one.relative, ())) for one in _histories(view)):
        raise _patient_or_relative(mark)
    return False


def _may_be_the_patient(relative: Mark, marking: Marking, view: View) -> bool:
    """ "My mother" may be, where the chart has the disease as the patient's own, and no family history."""
    is_kin = has_word(relative.text, phrases(WORDING["kin"].get(view.section.patient.gender, "")))
    if _is_of_the_patient(relative) or not is_kin or marking.of("family") or _histories(view):
        return False
    return any(is_charted(one.text, view.catalogue) for one in marking.of("problem"))


def _is_of_the_patient(kin: Mark) -> bool:
    """ "My mum" may be the patient, and "her mum" is not."""
    return not small_words("third_person").isdisjoint((*kin.gap[-1:], *kin.plain.split()))


def _histories(view: View) -> list[Event]:
    return view.index.among(lambda one: one.kind is Kind.FAMILY_HISTORY)


def _patient_or_relative(mark: Mark) -> Abstention:
    text = f'"{mark.text}" may be the patient or a relative; say "the patient" or "family history".'
    return Abstention(Status.AMBIGUOUS, text)


def _someone_else(mark: Mark) -> Abstention:
    return Abstention(
        Status.UNSUPPORTED, f'Not in this chart: "{mark.text}" is not its patient. Open that person\'s own chart.'
    )
