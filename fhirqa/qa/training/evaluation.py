"""Cross-validation. Each question is predicted by a model fitted without it."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from os import PathLike

from threadpoolctl import threadpool_limits

from fhirqa.corpus.annotations import Annotation
from fhirqa.errors import FhirqaError, UsageError
from fhirqa.grammar.syntax import parse
from fhirqa.grammar.tree import Call, Text, nodes
from fhirqa.normalizer.models.inventory import Progress, plain, quietly
from fhirqa.normalizer.models.trained import Settings
from fhirqa.qa.answer import Answer, AnswerType, Status
from fhirqa.qa.engine import Engine
from fhirqa.qa.execution.timeframes import interval_of, parse_now
from fhirqa.qa.model import Model
from fhirqa.qa.parsing.shapes import shape_of
from fhirqa.qa.training.annotating import rests_on
from fhirqa.qa.training.examples import Example
from fhirqa.qa.training.results import Evaluation, Outcome
from fhirqa.qa.training.tagging import marks_in
from fhirqa.qa.training.training import Trainer
from fhirqa.records.dataset import Dataset
from fhirqa.records.model.time import Interval

_NEURAL_FOLDS = 10
_SMALL_ENOUGH_FOR_NEURAL_LOO = 30
_GIVE_RECORDS = {"latest", "earliest", "max", "min", "list", "summary", "trend"}
_Split = tuple[list[Example], list[Example]]


@dataclass(frozen=True)
class Method:
    """With neither `folds` nor `test`, leave-one-out."""

    folds: int | None = None
    by_patient: bool = False
    test: Sequence[Annotation] = ()


def evaluate(
    annotations: Sequence[Annotation],
    data: Dataset | None,
    method: Method = Method(),
    settings: Settings = Settings(),  # noqa: B008
    now: datetime | str | None = None,
    encoder: str | PathLike[str] | None = None,
    progress: Progress = quietly,
) -> Evaluation:
    """`now` serves questions that carry no time."""
    moment = parse_now(now)
    trainer = Trainer([*annotations, *method.test], data, settings, encoder, progress)
    examples, outcomes = trainer.examples, dict[Example, Outcome]()
    if method.test:
        name, splits = "test file", [(examples[: len(annotations)], examples[len(annotations) :])]
    else:
        name, splits = _splits(examples, method, settings)
    # The fits are small, and threads cost them more than they give.
    with threadpool_limits(1 if len(splits) > _NEURAL_FOLDS else None):
        for number, (training, held_out) in enumerate(splits, 1):
            model = trainer.fit(training)
            outcomes |= {one: _outcome(one, trainer, model, data, moment) for one in held_out}
            progress("Folds", number, len(splits))
    return Evaluation(name, settings, tuple(outcomes[one] for one in examples if one in outcomes))


def _splits(examples: list[Example], method: Method, settings: Settings) -> tuple[str, list[_Split]]:
    keys = [one.annotation.patient if method.by_patient else str(number) for number, one in enumerate(examples)]
    groups, unit = sorted(set(keys)), "patient" if method.by_patient else "question"
    folds, note = method.folds, ""
    if folds is None and settings.normalizer != "hybrid" and len(groups) > _SMALL_ENOUGH_FOR_NEURAL_LOO:
        folds, note = _NEURAL_FOLDS, f" (leave-one-out would take hours with the {settings.normalizer})"
    if not 2 <= (count := len(groups) if folds is None else folds) <= len(groups):
        raise UsageError(f"the corpus has {len(groups)} {unit}s, and folds must number from 2 to that")
    random.Random(settings.seed).shuffle(groups)
    fold_of = {group: number % count for number, group in enumerate(groups)}
    sides = (
        [
            [one for one, key in zip(examples, keys, strict=True) if (fold_of[key] == fold) is side]
            for side in (False, True)
        ]
        for fold in range(count)
    )
    name = f"{folds} folds" if folds else "leave-one-out"
    return name + " by patient" * method.by_patient + note, [(training, held_out) for training, held_out in sides]


def _outcome(example: Example, trainer: Trainer, model: Model, data: Dataset | None, now: datetime) -> Outcome:
    annotation, gold = example.annotation, example.shape.in_paper
    shapes = example.shapes(model)
    parsed = shapes[0] if shapes else None
    try:
        moment = parse_now(annotation.asked_at or now)
    except UsageError as error:
        raise annotation.error(error) from None
    windows = [one.text for one in marks_in(annotation) if one.role == "date"]
    outcome = Outcome(
        annotation=annotation,
        answer_type=gold.head,
        parsed=str(parsed.simple_form) if parsed else "",
        is_parsed=parsed == gold,
        is_generated=gold in shapes,
        is_frame_right=None,
        is_window_right=_intervals(windows, moment) == _intervals(written, moment)
        if (written := _windows_in(annotation))
        else None,
    )
    if code := trainer.code(example):
        best = model.terms.normalizer.best([annotation.phrase])[0] if model.terms else ""
        is_seen = bool(model.terms and any(phrase == plain(annotation.phrase) for phrase, _ in model.terms.pairs))
        name = trainer.inventory.entries[best][0].concept.name if best else ""
        outcome = replace(outcome, normalized=name, is_normalized=best == code, is_unseen=not is_seen)
    if data and annotation.answer:
        engine, chart = Engine(model), data.chart(annotation.patient)
        try:
            answer = engine.ask(annotation.question, chart, moment)
        except FhirqaError as error:
            raise annotation.error(error) from None
        is_right = _is_right(answer, example)
        if is_right and answer.type is AnswerType.BOOLEAN:
            expected = engine.run(annotation.form, chart, moment).value if annotation.form else None
            is_right = answer.value is (True if expected is None else expected)
        outcome = replace(
            outcome, answer=replace(answer, records=()), is_answered=answer.status is Status.ANSWERED, is_right=is_right
        )
    return outcome


def _is_right(answer: Answer, example: Example) -> bool:
    """It answers the same sort of question, from the resources chosen."""
    if answer.status is not Status.ANSWERED or not answer.logical_form:
        return False
    given, gold = shape_of(parse(answer.logical_form)).in_paper, example.shape.in_paper
    same_sort = (
        given.head == gold.head
        or (given.is_yes_or_no and gold.is_yes_or_no)
        or {given.head, gold.head} <= _GIVE_RECORDS
    )
    return same_sort and rests_on(answer, example.annotation, gold)


def _windows_in(annotation: Annotation) -> list[str]:
    calls = (one for one in nodes(parse(annotation.form)) if isinstance(one, Call)) if annotation.form else ()
    return [
        one.arguments[1].text for one in calls if one.operator == "time_within" and isinstance(one.arguments[1], Text)
    ]


def _intervals(windows: list[str], now: datetime) -> list[Interval | str]:
    def read(window: str) -> Interval | str:
        try:
            return interval_of(window, now)
        except UsageError:
            return window

    return list(map(read, windows))
