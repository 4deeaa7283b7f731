"""What a question about a population asks, and its logical form."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self

from fhirqa.errors import FormError
from fhirqa.grammar.tree import Call, Form, Name
from fhirqa.grammar.types import Type, check, fits
from fhirqa.qa.execution.operators import SIGNATURES
from fhirqa.qa.from_notes.claims import Claims
from fhirqa.qa.parsing.concepts.subjects import Subject
from fhirqa.qa.parsing.roles import Sort

_EVERYONE = Name("all")
_SORTS = {
    "patients": Sort.PATIENTS,
    "any_patient": Sort.ANYONE,
    "count_patients": Sort.HEADCOUNT,
    "share_of_patients": Sort.SHARE,
    "commonest": Sort.COMMONEST,
    "commonest_by_records": Sort.COMMONEST,
}
# Those with a measure, by the sort and the aggregate that they stand for.
_MEASURED = {
    "patients_with": (Sort.PATIENTS, ""),
    **{f"patients_with_{one}": (Sort.PATIENTS, one) for one in ("max", "min")},
    **{f"{one}_over_patients": (Sort.STATISTIC, one) for one in ("mean", "median", "max", "min", "sum")},
}
_BREAKDOWNS = ("by_sex", "by_age")
OPERATORS = frozenset({*_SORTS, *_MEASURED, *_BREAKDOWNS})


@dataclass(frozen=True)
class Step:
    """A form about one patient."""

    form: Form
    words: str
    subjects: tuple[Subject, ...] = field(default=(), compare=False)
    claims: tuple[Claims, ...] = ()  # what the notes may settle


@dataclass(frozen=True)
class Plan:
    sort: Sort
    criteria: tuple[Step, ...] = ()
    tested: tuple[Step, ...] = ()  # of a share
    measure: Step | None = None  # of each patient: a value or, for the commonest, a set of records
    aggregate: str = ""
    top: int = 0
    by_records: bool = False
    breakdown: str = ""
    bands: tuple[int, ...] = ()  # the ages at which bands start; none for decades

    @property
    def steps(self) -> tuple[Step, ...]:
        return (*self.criteria, *self.tested, *filter(None, [self.measure]))

    @property
    def form(self) -> Form:
        whole = self._plain_form()
        return Call(self.breakdown, (whole, *(Name(str(one)) for one in self.bands))) if self.breakdown else whole

    def _plain_form(self) -> Form:
        cohort = _patients(self.criteria)
        if self.measure and self.sort is Sort.COMMONEST:
            return Call("commonest" + "_by_records" * self.by_records, (cohort, self.measure.form, Name(str(self.top))))
        if self.measure:
            name = next(name for name, own in _MEASURED.items() if own == (self.sort, self.aggregate))
            return Call(name, (cohort, self.measure.form))
        name = next(name for name, sort in _SORTS.items() if sort is self.sort)
        return (
            cohort if name == cohort.operator else Call(name, (cohort, *[_patients(self.tested)] * bool(self.tested)))
        )

    @classmethod
    def of(cls, form: Form) -> Self:
        """Raises FormError where it is not the form of a population."""
        match form:
            case Call("by_sex" | "by_age" as name, (whole, *bands)) if name == "by_age" or not bands:
                if (inner := cls.of(whole)).breakdown or inner.sort not in (Sort.HEADCOUNT, Sort.SHARE, Sort.STATISTIC):
                    raise FormError(
                        f"{name} takes a count, a share or an aggregate over patients, which {whole} is not"
                    )
                return replace(inner, breakdown=name, bands=tuple(sorted(set(map(_number, bands)))))
            case Call("patients"):
                return cls(Sort.PATIENTS, tuple(_criteria(form)))
            case Call("any_patient" | "count_patients" as name, (cohort,)):
                return cls(_SORTS[name], tuple(_criteria(cohort)))
            case Call("share_of_patients", (cohort, tested)):
                return cls(Sort.SHARE, tuple(_criteria(cohort)), tuple(_criteria(tested)))
            case Call("commonest" | "commonest_by_records" as name, (cohort, records, top)):
                ranked = cls(Sort.COMMONEST, tuple(_criteria(cohort)), measure=_step(records, Type.EVENTS))
                return replace(ranked, top=_number(top), by_records=name != "commonest")
            case Call(name, (cohort, measure)) if name in _MEASURED:
                sort, aggregate = _MEASURED[name]
                return cls(sort, tuple(_criteria(cohort)), measure=_step(measure, Type.RESULT), aggregate=aggregate)
        raise FormError(f"{form} is not a form about a population, such as count_patients(patients(exists(...)))")


def is_of_a_population(form: Form) -> bool:
    return isinstance(form, Call) and form.operator in OPERATORS


def _patients(criteria: tuple[Step, ...]) -> Call:
    return Call("patients", tuple(one.form for one in criteria) or (_EVERYONE,))


def _criteria(form: Form) -> Iterator[Step]:
    if not (isinstance(form, Call) and form.operator == "patients"):
        raise FormError(f"{form} is not a set of patients; write one as patients(criterion, ...) or patients(all)")
    return (_step(one, Type.RESULT) for one in form.arguments if one != _EVERYONE)


def _step(form: Form, wanted: Type) -> Step:
    if not fits(found := check(form, SIGNATURES), wanted):
        raise FormError(f"{form} is {found}, where {wanted} is wanted")
    return Step(form, str(form))


def _number(form: Form) -> int:
    if not (isinstance(form, Name) and form.text.isdecimal()):
        raise FormError(f"{form} is not a whole number")
    return int(form.text)
