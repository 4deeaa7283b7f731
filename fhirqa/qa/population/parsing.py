"""A question about a population to its plan. Each part goes through the parser of one chart."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod

from fhirqa.normalizer.models.encoder import Encoder
from fhirqa.qa.answer import Abstention, Explanation, Status
from fhirqa.qa.execution.views import View
from fhirqa.qa.from_notes.claims import Claims
from fhirqa.qa.model import Model
from fhirqa.qa.parsing.concepts.absence import not_understood
from fhirqa.qa.parsing.parser import LEAST_CONFIDENCE, Parse, explanation_of
from fhirqa.qa.parsing.reading.decoding import markings
from fhirqa.qa.parsing.reading.evidence import known_spans
from fhirqa.qa.parsing.reading.network import Scores
from fhirqa.qa.parsing.readings import Reading, refusal
from fhirqa.qa.parsing.roles import BEYOND, OF_A_POPULATION, PEOPLE, YES_OR_NO, Sort
from fhirqa.qa.parsing.taught_parser import TaughtParser
from fhirqa.qa.parsing.wording import small_words
from fhirqa.qa.population.parts import Part, scores_of, ways_to_cut
from fhirqa.qa.population.plan import Plan, Step
from fhirqa.qa.population.planning import Planner

_LEAST_SHARE = 0.08
_WEIGHT_OF_NONSENSE = 0.2  # a reading that means nothing still counts against the others, as it may be what was meant
_CLEAR = 0.85  # from which the rivals need not be run


@dataclass(frozen=True)
class Planned:
    plan: Plan
    confidence: float
    remarks: tuple[str, ...]
    explanation: Explanation


@dataclass(frozen=True)
class _Candidate:
    mass: float
    plan: Plan | None = None
    refusal: Abstention | None = None


class PopulationParser:
    """`outcome` is equal for plans that give the same answer. `claims` gives what the notes may settle."""

    def __init__(
        self,
        scores: Scores,
        model: Model,
        encoder: Encoder,
        view: View,
        outcome: Callable[[Plan], object],
        claims: Callable[[Parse], Claims | None],
    ) -> None:
        self._claims_of, self._claims = claims, dict[tuple[str, Sort], Claims | None]()
        self._scores, self._model, self._encoder, self._view, self._outcome = scores, model, encoder, view, outcome
        plain = replace(scores, sorts=(scores.sorts * 0) + [sort is Sort.EVER for sort in Sort])
        self._marking = markings(plain, list(known_spans(scores, view.catalogue)))[0]
        self._parses: dict[tuple[str, Sort], Parse] = {}
        self.explanation = explanation_of(Reading(self._marking, 1), [])

    def planned(self, earlier: Plan | None = None) -> Planned:
        """Raises Abstention. "How many of those ..." keeps the criteria of the `earlier` question."""
        if odd := self._marking.of(BEYOND, *PEOPLE):
            raise not_understood([one.text for one in odd])
        plan, sureness = self._best(sorted(self._candidates(), key=lambda one: -one.mass))
        parses = [one for one in self._parses.values() if one.form and any(_is_in(one, step) for step in plan.steps)]
        if self._refers_back():
            if not earlier:
                raise refusal("those")
            plan = replace(plan, criteria=(*earlier.criteria, *earlier.tested, *plan.criteria))
        concepts = tuple(dict.fromkeys(own for one in parses for own in one.explanation.concepts))
        remarks = tuple(dict.fromkeys(one.remark for one in parses if one.remark))
        confidence = sureness * prod(one.confidence for one in parses)
        return Planned(plan, confidence, remarks, replace(self.explanation, concepts=concepts))

    def _sorts(self) -> dict[Sort, float]:
        chances = {
            sort: float(own) for sort, own in zip(Sort, self._scores.sorts, strict=True) if sort in OF_A_POPULATION
        }
        total = sum(chances.values())
        # Who they are also says whether there is anyone.
        asks_whether = any(word.text in small_words("verbs") | {"there"} for word in self._scores.words[:2])
        asks_who = any(
            word.text in small_words("asks_who") and "?" in self._scores.question[: word.start]
            for word in self._scores.words
        )
        if asks_who or not asks_whether or chances[Sort.PATIENTS] > chances[Sort.ANYONE]:
            chances[Sort.PATIENTS] += chances.pop(Sort.ANYONE)
        return {sort: own / total for sort, own in chances.items()}

    def _candidates(self) -> Iterator[_Candidate]:
        cuts = ways_to_cut(self._marking, self._scores)
        ways = [(sort, parts, own * chance) for sort, own in self._sorts().items() for parts, chance in cuts]
        least = _LEAST_SHARE * max(mass for _, _, mass in ways)
        for sort, parts, mass in (one for one in ways if one[2] >= least):
            try:
                self._check_unmarked(parts)
                yield _Candidate(mass, Planner(parts, self._marking, self._scores, self._step, self._age).plan(sort))
            except Abstention as abstention:
                is_nonsense = abstention.answer.status is Status.UNSUPPORTED
                yield _Candidate(mass * (_WEIGHT_OF_NONSENSE if is_nonsense else 1), refusal=abstention)

    def _best(self, candidates: list[_Candidate]) -> tuple[Plan, float]:
        best, total = candidates[0], sum(one.mass for one in candidates)
        if best.plan is None:
            assert best.refusal
            raise best.refusal
        alike = [one for one in candidates if one.plan and one.plan.form == best.plan.form]
        if sum(one.mass for one in alike) < _CLEAR * total:
            alike = [one for one in candidates if one.plan and self._outcome(one.plan) == self._outcome(best.plan)]
        if (sureness := sum(one.mass for one in alike) / total) < LEAST_CONFIDENCE:
            raise refusal("unsure_of_many")
        return best.plan, sureness

    def _refers_back(self) -> bool:
        """ "Of those, ..." does, and "of those who ..." and "diabetics: how many of them ..." do not."""
        words = [*(one.text for one in self._scores.words), "?"]
        named = [one.start for one in self._marking.marks if one.role not in ("mean", "median", "max", "min", "age")]
        return any(
            word.text in small_words("those")
            and word.start < min(named, default=word.end)
            and (not after.isalnum() or after in small_words("verbs"))
            for word, after in zip(self._scores.words, words[1:], strict=True)
        )

    def _check_unmarked(self, parts: Sequence[Part]) -> None:
        """A denial or a number that no part took in would change who is meant."""
        inside, words = {at for part in parts for at in part.words}, self._scores.words
        for at, word in enumerate(words):
            is_idle = words[at - 1].text in ("or", "(") or any(
                one.start <= word.start < one.end for one in self._marking.asides
            )
            if at not in inside and not is_idle and (word.text in small_words("negations") or word.text.isdecimal()):
                raise not_understood([word.text])

    def _age(self) -> Step:
        return self._parsed(scores_of(Part(Sort.VALUE, (), (0,)), self._model.reader.read("age")), Sort.VALUE)

    def _step(self, part: Part) -> Step:
        return self._parsed(scores_of(part, self._scores), part.sort)

    def _parsed(self, scores: Scores, sort: Sort) -> Step:
        def outcome(reading: Reading) -> object:
            assert reading.form
            step = Step(reading.form, scores.question, reading.subjects)
            return self._outcome(
                Plan(Sort.PATIENTS, (step,)) if sort in YES_OR_NO else Plan(Sort.PATIENTS, measure=step)
            )

        if (key := (scores.question, sort)) not in self._parses:
            parse = TaughtParser(scores, self._model, self._encoder).parse(self._view, outcome)
            claims = self._claims[key] = self._claims_of(parse)
            self._parses[key] = (
                replace(parse, form=claims.form, confidence=LEAST_CONFIDENCE)
                if claims and parse.form is None
                else parse
            )
        if (parse := self._parses[key]).form is None:
            answer = (parse.refusal or refusal("unsure")).answer
            raise Abstention(answer.status, f'Of "{scores.question}": {answer.text}', choices=answer.choices)
        return Step(parse.form, scores.question, parse.reading.subjects, tuple(filter(None, [self._claims[key]])))


def _is_in(parse: Parse, step: Step) -> bool:
    return bool(parse.reading.subjects) and all(
        any(one is own for own in step.subjects) for one in parse.reading.subjects
    )
