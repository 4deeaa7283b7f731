"""Puts the parts of a question about a population together as a plan."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from fhirqa.grammar.tree import Call, Form, Text
from fhirqa.qa.answer import Abstention, Status
from fhirqa.qa.execution.measurements import read_unit
from fhirqa.qa.execution.numbers import whole_number, with_digits
from fhirqa.qa.parsing.composition.ages import age_limits
from fhirqa.qa.parsing.composition.queries import CHOICES, SUBJECTS, TESTS
from fhirqa.qa.parsing.composition.selections import call
from fhirqa.qa.parsing.concepts.absence import not_understood
from fhirqa.qa.parsing.reading.marks import Mark, Marking
from fhirqa.qa.parsing.reading.network import Scores
from fhirqa.qa.parsing.readings import refusal
from fhirqa.qa.parsing.roles import CUES, NAMES, OUTSIDE, SLICES, STAYS, Sort
from fhirqa.qa.parsing.wording import has_word, is_plural, small_words
from fhirqa.qa.population.parts import AGGREGATES, Part, words_of
from fhirqa.qa.population.plan import Plan, Step
from fhirqa.records.model.concept import Concept

_TOP_OF_SEVERAL = 5
_EXTREMES = frozenset({"max", "min"})
_SEXES = frozenset({"female", "male"})
_NAMES_ITS_SUBJECT = SUBJECTS | _SEXES | {"aged", "age", "how_long", "discharged_to"}
_SAYS_NOTHING_OF_WHICH = {"ever", "given", "prescribed", "dispensed", "any_order", "current"}
_BAND_WIDTH = re.compile(r"(\d+)[- ]?(?:years?|yrs?|y)[- ](?:age )?(?:band|group|bin|bracket|interval)")
_BETWEEN_BANDS = re.compile(r"[,;/:()]|\bvs\b|\bversus\b|\band\b(?! (?:over|older|up|above))")
_BEFORE_A_BAND = re.compile(r"^.*?(?=[\d<>≥≤]|under|over|below|above)")


class Planner:
    """`step` parses a part, and `age` gives the form of an age. Raises Abstention where the parts do not fit."""

    def __init__(
        self,
        parts: Sequence[Part],
        marking: Marking,
        scores: Scores,
        step: Callable[[Part], Step],
        age: Callable[[], Step],
    ) -> None:
        self._marking, self._scores, self._step, self._age = marking, scores, step, age
        parts = _with_loose_words_placed(parts)
        self._outside = [mark for one in parts if one.kind == OUTSIDE for mark in one.marks]
        # Nobody is both, so to name both sexes is to ask for each.
        self._is_by_sex = bool(self._said("by_sex")) or all(any(one.roles == {own} for one in parts) for own in _SEXES)
        self._parts = [one for one in parts if not (self._is_by_sex and _is_only_a_sex(one))]

    def _said(self, *roles: str) -> list[Mark]:
        return _of(self._outside, *roles)

    def plan(self, sort: Sort) -> Plan:
        plan = self._with_breakdown(Plan(sort, self._criteria(are_tested=False), self._criteria(are_tested=True)))
        measures = [one for one in self._parts if one.kind != OUTSIDE and not one.is_criterion]
        lacks_tested = sort is Sort.SHARE and not (plan.tested or plan.breakdown)
        if measures[1:] or lacks_tested or (plan.tested and sort is not Sort.SHARE):
            raise refusal("unsure_of_many")
        if sort is Sort.COMMONEST:
            return self._ranking(plan, measures)
        if measures and sort in (Sort.PATIENTS, Sort.STATISTIC):
            return self._measured(plan, self._completed(measures[0]))
        return self._of_criteria_alone(plan, measures)

    def _of_criteria_alone(self, plan: Plan, measures: list[Part]) -> Plan:
        unused = self._said(*AGGREGATES - {"sum"}, "top", "by_records")  # "in total" adds nothing to a count
        if odd := [*(mark for one in measures for mark in one.marks), *unused]:
            raise not_understood([one.text for one in odd])
        if plan.sort is Sort.STATISTIC and not plan.breakdown:
            raise refusal("unsure_of_many")
        return replace(plan, sort=Sort.HEADCOUNT) if plan.breakdown and plan.sort is not Sort.SHARE else plan

    def _with_breakdown(self, plan: Plan) -> Plan:
        by_age = self._said("by_age")
        if (by_age and self._is_by_sex) or ((by_age or self._is_by_sex) and plan.sort is Sort.COMMONEST):
            raise refusal("breakdown")
        if not by_age:
            return replace(plan, breakdown="by_sex" * self._is_by_sex)
        said = (one.text for one in (*by_age, *self._marking.asides) if one.start >= by_age[0].start)
        return replace(plan, breakdown="by_age", bands=_bands(", ".join(said)))

    def _ranking(self, plan: Plan, measures: list[Part]) -> Plan:
        if not measures or measures[0].sort is not Sort.LIST or self._said(*AGGREGATES - {"max"}):
            raise refusal("unsure_of_many")
        tops = self._said("top")
        if rare := [one.text for one in tops if has_word(one.text, "rarest")]:
            raise not_understood(rare)
        is_several = any(is_plural(one.text) for one in _of(measures[0].marks, *CUES, *NAMES, "organism"))
        top = next(filter(None, (whole_number(one.text) for one in tops)), _TOP_OF_SEVERAL if is_several else 1)
        by_records = any(not has_word(one.text, "patients") for one in self._said("by_records"))
        return replace(plan, measure=self._step(measures[0]), top=top, by_records=by_records)

    def _measured(self, plan: Plan, part: Part) -> Plan:
        is_an_age = all(has_word(one.text, "of_age_alone") for one in part.marks)
        said = _of(part.marks, *_EXTREMES) if is_an_age and part.roles & _EXTREMES else self._said(*AGGREGATES)
        measure = self._age() if is_an_age and "age" not in part.roles else self._measure(part, said)
        is_listed = plan.sort is Sort.PATIENTS
        roles = {one.role for one in said or _of(part.marks, *() if is_listed else AGGREGATES)}
        roles = roles or ({"sum"} if not is_listed and part.sort is Sort.COUNT else set())
        if len(roles) > 1 or (roles - _EXTREMES or plan.breakdown if is_listed else not roles) or self._said("top"):
            raise refusal("unsure_of_many")
        return replace(plan, measure=_in_unit(measure, self._said("unit")), aggregate="".join(roles))

    def _measure(self, part: Part, aggregates: list[Mark]) -> Step:
        """ "The highest creatinine" and "the mean length of stay" are of all records, not of each patient's last."""
        if part.sort is Sort.COUNT or not aggregates or not part.roles.isdisjoint({*CHOICES, *AGGREGATES, "age"}):
            return self._step(part)
        inner = _of(aggregates, *_EXTREMES, *["sum"] * (part.sort is Sort.VALUE))
        measure = self._step(part.led_by(inner, self._scores))
        return replace(measure, form=_of_every_stay(measure.form))

    def _criteria(self, are_tested: bool) -> tuple[Step, ...]:
        steps, joints, excludes = list[Step](), set[str](), False
        for part in self._parts:
            if part.kind == OUTSIDE:
                joints |= part.roles & {"or", "not", "except"}
                continue
            if part.is_criterion and part.is_tested == are_tested:
                step = self._step(_with_denial_first(self._in_its_tense(self._completed(part)), self._scores))
                if steps and self._only_spells_out(part, step, steps[-1]):
                    continue
                excludes = bool(joints - {"or"}) or (excludes and bool(joints))  # "except A or B" excludes both
                steps.append(_excluded(step) if excludes else _either(steps, step) if joints else step)
            elif joints and not part.is_criterion:
                raise refusal("unsure_of_many")
            joints = set()
        if joints:
            raise refusal("unsure_of_many")
        return tuple(steps)

    def _in_its_tense(self, part: Part) -> Part:
        """ "Patients with pneumonia" have had it. Only a verb or a word such as "active" says that it goes on."""
        said = {self._scores.words[at].text for at in range(max(part.words[0] - 1, 0), max(part.words) + 1)}
        is_timeless = part.roles - {"not", "and", "or"} == {"problem"} and said.isdisjoint(
            small_words("in_the_present")
        )
        return part.of_any_time() if is_timeless else part

    def _only_spells_out(self, part: Part, step: Step, before: Step) -> bool:
        """As in "sepsis, including septic shock". Raises Abstention where the earlier name does not take these in."""
        around = self._scores.words[max(part.words[0] - 1, 0) : max(part.words) + 2]
        if not part.roles <= {*NAMES, "and", "or"} or small_words("including").isdisjoint(one.text for one in around):
            return False
        if part.roles.isdisjoint(one.thing.role for one in before.subjects if one.thing):
            return False
        if _linked(step) <= _linked(before):
            return True
        raise refusal("unsure_of_many")

    def _completed(self, part: Part) -> Part:
        """With the subject that "had one above 2" stands for, or the stay that "there" does."""
        earlier = [mark for one in self._parts if one.words[0] < part.words[0] for mark in one.marks]
        following = self._scores.words[words_of(part.marks[-1], self._scores)[-1] + 1 :]
        if following and following[0].text == "there" and (stays := _of(earlier, *STAYS, "visit")):
            return part.led_by(stays[-1:], self._scores)
        if not part.roles.isdisjoint(_NAMES_ITS_SUBJECT) or all(
            has_word(one.text, "of_age_alone") for one in part.marks
        ):
            return part
        if part.roles <= {"date", "ever", "not"} and not part.is_tested:  # it may as well narrow an earlier part
            raise refusal("unsure_of_many")
        return part.led_by((_of(earlier, *NAMES) or _of(earlier, *CUES))[-1:], self._scores)


def _linked(step: Step) -> set[Concept]:
    return {link.entry.concept for one in step.subjects for link in one.links}


def _of(marks: Sequence[Mark], *roles: str) -> list[Mark]:
    return [one for one in marks if one.role in roles]


def _is_only_a_sex(part: Part) -> bool:
    return part.kind != OUTSIDE and all(one.role in _SEXES or has_word(one.text, _SEXES) for one in part.marks)


def _with_loose_words_placed(parts: Sequence[Part]) -> list[Part]:
    """A lone "ever" is said of the criterion before it, a lone unit of the whole, and a lone "today" of nothing."""
    found: list[Part] = []
    for part in parts:
        if part.roles == {"unit"}:
            found.append(replace(part, kind=OUTSIDE))
        elif part.roles == {"ever"} and found:
            found[-1] = found[-1].of_any_time()
        elif not all(one.role == "current" or one.plain in small_words("now") for one in part.marks):
            found.append(part)
    return found


def _excluded(step: Step) -> Step:
    return replace(step, form=call("negation", step.form), words=f"excluding {step.words}")


def _either(steps: list[Step], step: Step) -> Step:
    """Takes the last of the steps, as this one is an alternative to it."""
    if not steps:
        raise refusal("unsure_of_many")
    first = steps.pop()
    return Step(
        call("either", first.form, step.form),
        f"{first.words} or {step.words}",
        first.subjects + step.subjects,
        first.claims + step.claims,
    )


def _with_denial_first(part: Part, scores: Scores) -> Part:
    """ "A1c not checked this year" is met by no A1c at all, and not by one of another year."""
    for at, mark in enumerate(part.marks):
        rest = [one.role for one in part.marks[at + 1 :] if one.role not in _SAYS_NOTHING_OF_WHICH]
        is_late = mark.role == "not" and at > 0 and rest in ([], ["date"])
        if is_late and not _of(part.marks[:at], "date", "and", "not", *TESTS, *CHOICES, *SLICES):
            return part.led_by([mark], scores)
    return part


def _of_every_stay(form: Form) -> Form:
    match form:
        case Call("duration", (Call("latest" | "earliest", (records,)), *unit)):
            return call("durations", records, *unit)
    return form


def _in_unit(measure: Step, units: list[Mark]) -> Step:
    if not units:
        return measure
    if (unit := read_unit(units[0].text)) is None:
        raise not_understood([units[0].text])
    is_an_age = unit == "years" and any(one.thing and one.thing.role == "fact" for one in measure.subjects)
    return measure if is_an_age else replace(measure, form=call("in_unit", measure.form, Text(unit)))


def _bands(text: str) -> tuple[int, ...]:
    """The ages at which the bands of "under 18, 18-64 and 65+" start. None for decades."""
    text = with_digits(text).lower()
    if width := _BAND_WIDTH.search(text):
        return tuple(range(int(width[1]), 120, int(width[1]))) if int(width[1]) else ()
    starts = set()
    for band in (one for one in _BETWEEN_BANDS.split(text) if re.search(r"\d", one)):
        if not (limits := age_limits(_BEFORE_A_BAND.sub("", band, 1))):
            raise Abstention(Status.UNSUPPORTED, f'Not understood: the age band "{band.strip()}". Write 18-64 or 65+.')
        starts |= {years + (role in ("above", "at_most")) for role, years in limits.items()}
    return tuple(sorted(starts - {0}))
