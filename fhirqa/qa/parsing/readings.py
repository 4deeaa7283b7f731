"""Every way to read a question about one chart: each marking's derivations, as forms."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import exp

from fhirqa.controls import controls
from fhirqa.errors import FormError
from fhirqa.grammar.tree import Form
from fhirqa.grammar.types import check
from fhirqa.qa.answer import Abstention, Status
from fhirqa.qa.execution.operators import SIGNATURES
from fhirqa.qa.parsing.composition.chart_parser import derivations
from fhirqa.qa.parsing.composition.ellipsis import completed
from fhirqa.qa.parsing.composition.follow_ups import Understood, continued, is_follow_up
from fhirqa.qa.parsing.composition.forms import form_of
from fhirqa.qa.parsing.composition.queries import Misfit, Query
from fhirqa.qa.parsing.composition.selecting import Selector
from fhirqa.qa.parsing.concepts.absence import not_understood
from fhirqa.qa.parsing.concepts.linker import Linker
from fhirqa.qa.parsing.concepts.names import with_names_joined
from fhirqa.qa.parsing.concepts.people import about_the_patient
from fhirqa.qa.parsing.concepts.subjects import Subject
from fhirqa.qa.parsing.reading.marks import Mark, Marking
from fhirqa.qa.parsing.roles import BEYOND, CONNECTIVES, NAMES, OF_A_POPULATION, RELATIONS, UNANSWERABLE, Sort
from fhirqa.qa.parsing.wording import WORDING, small_words

_SHARPNESS = 5  # how fast a derivation's share falls with its cost
_COST_MARGIN = 0.8
_LEAST_SHARE = 0.03


@dataclass(frozen=True, eq=False)
class Reading:
    """It has a form, or else the reason why not. `mass` is the reader's probability, shared among derivations."""

    marking: Marking
    mass: float
    form: Form | None = None
    refusal: Abstention | None = None
    understood: Understood | None = None
    subjects: tuple[Subject, ...] = ()
    cost: float = 0.0
    remark: str = ""
    claims: tuple[tuple[Form, Understood], ...] = ()  # each yes or no about one subject, which a note may settle

    @property
    def marks(self) -> list[Mark]:
        """With those that a follow-up keeps."""
        return list(self.understood.query.everything() if self.understood else self.marking.marks)

    @property
    def notes(self) -> list[Mark]:
        """The words that ask what the notes say."""
        return [one for one in self.marks if one.role == "notes"]

    @property
    def respelled(self) -> tuple[tuple[str, str], ...]:
        return tuple(pair for one in self.subjects if one.thing for pair in one.thing.respelled)

    @property
    def outcome(self) -> object:
        """Equal for readings that come to the same."""
        return self.form or (self.refusal and self.refusal.answer.text)

    @property
    def is_meaningful(self) -> bool:
        """Whether the words made sense, though the chart may leave them ambiguous."""
        return self.refusal is None or self.refusal.answer.status is not Status.UNSUPPORTED


def refusal(why: str) -> Abstention:
    return Abstention(Status.UNSUPPORTED, " ".join(WORDING["refusals"][why].split()).format(controls=controls()))


def readings(markings: Sequence[Marking], linker: Linker, earlier: Understood | None = None) -> list[Reading]:
    """The likeliest first, with those that come to the same added up."""
    found: dict[object, Reading] = {}
    for marking in markings:
        if marking.probability < _LEAST_SHARE * max((one.mass for one in found.values() if one.form), default=0):
            break
        for reading in _readings_of(marking, linker, earlier):
            same = found.get(reading.outcome)
            found[reading.outcome] = replace(same, mass=same.mass + reading.mass) if same else reading
    return sorted(found.values(), key=lambda one: -one.mass)


def _readings_of(marking: Marking, linker: Linker, earlier: Understood | None) -> list[Reading]:
    marking = _without_a_story_before_an_age(marking)
    whole = Reading(marking, marking.probability)
    if marking.sort in UNANSWERABLE:
        return [replace(whole, refusal=refusal(Sort.PATIENTS if marking.sort in OF_A_POPULATION else marking.sort))]
    if beyond := marking.of(BEYOND):
        return [replace(whole, refusal=not_understood([one.text for one in beyond]))]
    try:
        marks, remark = about_the_patient(marking, linker.view)
    except Abstention as abstention:
        return [replace(whole, refusal=abstention)]
    found, misfits = list[Reading](), list[Misfit]()
    # Asking the notes changes where the answer is sought, and not the form.
    notes, marks = Query(tuple(marking.of("notes"))), [one for one in marks if one.role != "notes"]
    for derived, cost in _derivations(completed(with_names_joined(marks, linker), earlier), marking, earlier):
        understood = replace(derived, query=derived.query + notes)
        if found and cost > found[0].cost + _COST_MARGIN:
            break
        selector, reading = Selector(linker), replace(whole, understood=understood, cost=cost, remark=remark)
        try:
            form = form_of(selector, understood.query.without("notes"), understood.sort)
            check(form, SIGNATURES)
            subjects, claims = tuple(dict.fromkeys(selector.subjects)), tuple(selector.claims.items())
            found.append(replace(reading, form=form, subjects=subjects, claims=claims))
        except Abstention as abstention:
            found.append(replace(reading, refusal=abstention, subjects=tuple(selector.subjects)))
        except Misfit as misfit:
            misfits.append(misfit)
        except FormError:
            misfits.append(Misfit(*marks))
    if not found:
        return [replace(whole, refusal=_why_not(misfits, marks))]
    shares = [exp(-_SHARPNESS * (one.cost - found[0].cost)) for one in found]
    return [replace(one, mass=one.mass * share / sum(shares)) for one, share in zip(found, shares, strict=True)]


def _without_a_story_before_an_age(marking: Marking) -> Marking:
    """ "I take insulin. How old am I?" is not about the age at which that began."""
    *story, last = marking.marks or [Mark("", "")]
    after = marking.unmarked[sum(len(one.gap) for one in marking.marks) :]
    is_of_today = last.role == "age" and not small_words("opens_is").isdisjoint(after[:1])
    return replace(marking, marks=(last,)) if is_of_today and all(one.role in NAMES for one in story) else marking


def _derivations(marks: list[Mark], marking: Marking, earlier: Understood | None) -> Iterator[tuple[Understood, float]]:
    for query, cost in derivations(tuple(marks)):
        if earlier and is_follow_up(query, marking.sort, marking.unmarked):
            if (whole := continued(earlier, query, marking.sort)).query.is_coherent:
                yield whole, cost
        elif marking.sort is not Sort.SAME:
            yield Understood(query, marking.sort), cost
        elif query.head:
            yield Understood(query, Sort.VALUE if query.has("test", "fact") else Sort.EVER), cost


def _why_not(misfits: list[Misfit], marks: list[Mark]) -> Abstention:
    for misfit in misfits:
        if texts := [one.text for one in misfit.marks if one.text]:
            if not misfit.of:
                return not_understood(texts)
            quoted = ", ".join(f'"{text}"' for text in dict.fromkeys(texts))
            return Abstention(Status.UNSUPPORTED, f"Not understood: {quoted} cannot be asked of this {misfit.of}.")
    if loose := [one.text for one in marks if one.role in CONNECTIVES | RELATIONS] * (not misfits):
        return not_understood(loose)
    return refusal("unsure" if any(one.role in NAMES for one in marks) else "nothing")
