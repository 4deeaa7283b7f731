"""Cross-validation. Each question is predicted by a model fitted without it."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from os import PathLike

from threadpoolctl import threadpool_limits

from fhirqa.corpus.annotations import Annotation
from fhirqa.errors import UsageError
from fhirqa.grammar.syntax import parse
from fhirqa.normalizer.linking.verify import Verdict
from fhirqa.normalizer.models.inventory import Inventory, Progress, plain, quietly
from fhirqa.normalizer.models.trained import Settings
from fhirqa.qa.execution.timeframes import parse_now
from fhirqa.qa.model import Model
from fhirqa.qa.training.checks import intervals, windows_in
from fhirqa.qa.training.examples import Example
from fhirqa.qa.training.judging import can_be_judged, judged, moment_of
from fhirqa.qa.training.results import Evaluation, Outcome
from fhirqa.qa.training.training import Trainer
from fhirqa.records.dataset import Dataset

_NEURAL_FOLDS = 10
_SMALL_ENOUGH_FOR_NEURAL_LOO = 30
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
    examples, outcomes, untrained = trainer.examples, dict[Example, Outcome](), dict[Example, Outcome]()
    if method.test:
        name, splits = "test file", [(examples[: len(annotations)], examples[len(annotations) :])]
    else:
        name, splits = _splits(examples, method, settings)
    # The fits are small, and threads cost them more than they give.
    with threadpool_limits(1 if len(splits) > _NEURAL_FOLDS else None):
        for number, (training, held_out) in enumerate(splits, 1):
            model = trainer.fit(training)
            outcomes |= {one: _outcome(one, trainer, model, data, moment) for one in held_out}
            untrained |= {one: _outcome(one, trainer, trainer.untrained, data, moment) for one in held_out}
            progress("Folds", number, len(splits))
    tested = [one for one in examples if one in outcomes]
    return Evaluation(name, settings, tuple(outcomes[one] for one in tested), tuple(untrained[one] for one in tested))


def _splits(examples: list[Example], method: Method, settings: Settings) -> tuple[str, list[_Split]]:
    keys = [one.annotation.patient if method.by_patient else str(number) for number, one in enumerate(examples)]
    groups, unit = sorted(set(keys)), "patient" if method.by_patient else "question"
    folds, note = method.folds, ""
    slow = "tuning" if settings.tune_reader else f"the {settings.normalizer}" if settings.normalizer != "hybrid" else ""
    if folds is None and slow and len(groups) > _SMALL_ENOUGH_FOR_NEURAL_LOO:
        folds, note = _NEURAL_FOLDS, f" (leave-one-out would take hours with {slow})"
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
    annotation, own = example.annotation, example.read_by(model)
    outcome = Outcome(annotation, annotation.answer_kind.value)
    if example.is_answerable:
        outcome = _parsing(own, model, moment_of(example, now))
    if example.corrected:
        outcome = replace(outcome, has_roles=own.has_corrected_roles(model))
    if pairs := trainer.pairs(example):
        outcome = _with_normalizing(outcome, pairs, trainer.inventory, model)
    if data and can_be_judged(example, data):
        found = judged(example, model, data, now)
        outcome = replace(outcome, answer=found.answer, expected=found.expected, patient=found.patient)
        return replace(outcome, is_answered=found.is_answered, is_right=found.is_right)
    return outcome if example.is_answerable else replace(outcome, is_right=own.as_asked(model) is None)


def _parsing(example: Example, model: Model, now: datetime) -> Outcome:
    annotation, gold = example.annotation, example.shape.in_paper
    attempt, parsed = example.attempt(model.lessons.phrases), example.parsed(model.lessons)
    windows = [one.text for one in attempt.read.marking.of("date")]
    written = windows_in(parse(annotation.form)) if annotation.form else []
    return Outcome(
        annotation=annotation,
        answer_type=gold.head,
        parsed=str(parsed or ""),
        is_parsed=parsed == gold,
        is_generated=parsed == gold or example.wanted.in_paper in attempt.shapes,
        is_frame_right=model.lessons.frame(attempt.wording)[0] == example.frame if example.frame else None,
        is_window_right=intervals(windows, now) == intervals(written, now) if written else None,
    )


def _with_normalizing(outcome: Outcome, pairs: list[tuple[str, str]], inventory: Inventory, model: Model) -> Outcome:
    """Right where each of its phrases gets its code."""
    phrases, codes = (list(one) for one in zip(*pairs, strict=True))
    best = model.terms.normalizer.best(phrases) if model.terms else [_by_the_rules(one, inventory) for one in phrases]
    seen = {one for one, _ in model.terms.pairs} if model.terms else set()
    names = "; ".join(inventory.entries[one][0].concept.name for one in best if one)
    return replace(outcome, normalized=names, is_normalized=best == codes, is_unseen=not seen >= {*map(plain, phrases)})


def _by_the_rules(phrase: str, inventory: Inventory) -> str:
    """The code that the verify step likes best, and of those the commonest."""
    verdicts = {inventory.codes[at]: one for at, one in inventory.verdicts(phrase).items() if one >= Verdict.DOUBTFUL}
    return max(verdicts, key=lambda code: (verdicts[code], inventory.uses[code]), default="")
