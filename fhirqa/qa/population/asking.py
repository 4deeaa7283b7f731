"""Asks all the patients a question, or runs a form on them."""

from dataclasses import replace
from datetime import datetime
from functools import cache, partial
from weakref import WeakKeyDictionary

from fhirqa.errors import UsageError
from fhirqa.grammar.tree import Call, Codes, Form, Lambda, Name, Text
from fhirqa.grammar.types import Type
from fhirqa.normalizer.models.encoder import Encoder
from fhirqa.normalizer.vocabulary.sources import VocabularySources
from fhirqa.qa.answer import Abstention, Answer, Status
from fhirqa.qa.execution.executor import wanted_by
from fhirqa.qa.execution.no_answer import NoAnswer
from fhirqa.qa.execution.operators import SIGNATURES
from fhirqa.qa.execution.operators.values import Scope
from fhirqa.qa.execution.timeframes import parse_now
from fhirqa.qa.from_notes.many import EveryonesNotes
from fhirqa.qa.model import Model
from fhirqa.qa.parsing.concepts.linking import codes_in_form
from fhirqa.qa.parsing.reading.network import Scores
from fhirqa.qa.parsing.taught_parser import TaughtParser
from fhirqa.qa.phrasing.abstentions import status_of, why
from fhirqa.qa.phrasing.records import sentence
from fhirqa.qa.population.answers import answer_about
from fhirqa.qa.population.execution import Population
from fhirqa.qa.population.parsing import PopulationParser
from fhirqa.qa.population.plan import Plan
from fhirqa.records.dataset import Dataset

Now = datetime | str | None


class PopulationAsker:
    def __init__(self, model: Model, encoder: Encoder, sources: VocabularySources, notes: bool = True) -> None:
        self._uses_notes = notes
        self._model, self._encoder, self._sources = model, encoder, sources
        self._populations = WeakKeyDictionary[Dataset, Population]()

    def _population(self, data: Dataset) -> Population:
        if data not in self._populations:
            self._populations[data] = Population(
                data.census, self._sources, EveryonesNotes(data, self._sources) if self._uses_notes else None
            )
        return self._populations[data]

    def ask(self, scores: Scores, data: Dataset, now: Now, earlier: Plan | None = None) -> Answer:
        population = self._population(data)
        answer_to = cache(partial(_answer, population=population, now=now))

        def outcome(plan: Plan) -> object:
            answer = answer_to(plan)
            return answer.status, answer.type, answer.value

        parser = PopulationParser(
            scores, self._model, self._encoder, population.topics.view, outcome, population.claims
        )
        try:
            planned = parser.planned(earlier)
            answer = answer_to(planned.plan)
        except Abstention as abstention:
            return replace(abstention.answer, explanation=parser.explanation)
        except UsageError as error:  # a time or a number in the question that cannot be read
            return Answer(Status.UNSUPPORTED, sentence(f"Not understood: {error}"), explanation=parser.explanation)
        text, confidence = answer.text + "".join(planned.remarks), round(planned.confidence, 3)
        return replace(answer, text=text, confidence=confidence, explanation=planned.explanation)

    def notes_may_answer(self, scores: Scores, data: Dataset) -> bool:
        population = self._population(data)
        parse = TaughtParser(scores, self._model, self._encoder).parse(population.topics.view, lambda one: one.form)
        return population.claims(parse, scores.question) is not None

    def run(self, form: Form, data: Dataset, now: Now) -> Answer:
        Plan.of(form)  # a slip in the form should not wait for the data
        population = self._population(data)
        view = population.topics.view
        scope = Scope(view.index, parse_now(now), partial(codes_in_form, form, view.catalogue))
        try:
            return replace(_answer(Plan.of(_linked(form, scope)), population, now), confidence=1.0)
        except Abstention as abstention:
            return abstention.answer
        except NoAnswer as failure:
            return Answer(status_of(failure), why(failure), logical_form=str(form))


def _answer(plan: Plan, population: Population, now: Now) -> Answer:
    rows = population.rows(plan, now)
    answer, times = answer_about(plan, rows, population.topics.view), {one.now for one in rows}
    as_of = max(times, default=parse_now(now))
    if now is None and len(times) > 1:
        remark = " (Each chart whose dates lie in the future is taken as of its own end.)"
    elif len(rows) < len(population.census.members):
        remark = f" ({len(population.census.members) - len(rows)} more were not yet born on {as_of:%Y-%m-%d}.)"
    else:
        remark = ""
    return replace(answer, text=answer.text + remark, as_of=as_of.isoformat(timespec="seconds"), plan=plan)


def _linked(form: Form, scope: Scope) -> Form:
    """With codes in place of each concept's phrase."""
    if isinstance(form, Lambda):
        return replace(
            form, conditions=tuple(own for one in form.conditions if isinstance(own := _linked(one, scope), Call))
        )
    if not isinstance(form, Call):
        return form
    types = SIGNATURES[form.operator].parameters if form.operator in SIGNATURES else ()
    arguments = (
        Codes(wanted_by(one, scope).codes)
        if types[at : at + 1] == (Type.CONCEPT,) and isinstance(one, Codes | Name | Text)
        else _linked(one, scope)
        for at, one in enumerate(form.arguments)
    )
    return Call(form.operator, tuple(arguments))
