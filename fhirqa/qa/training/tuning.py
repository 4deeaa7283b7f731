"""Tunes the reader's adapters on a site's questions. It needs the extra `neural`."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fhirqa.errors import DataError
from fhirqa.normalizer.models.inventory import Progress, plain
from fhirqa.qa.parsing.lessons import Lessons
from fhirqa.qa.parsing.reading.marks import Marking
from fhirqa.qa.parsing.reading.network import Reader
from fhirqa.qa.parsing.roles import BEYOND, NAMES, Sort
from fhirqa.qa.training.examples import Example
from fhirqa.qa.training.reader.generator import Generator
from fhirqa.qa.training.reader.marked import MarkedQuestion, Piece, marked_questions

_RATE = 3e-4
_ROUNDS, _FEWEST, _MOST = 12, 1200, 12_000  # passes over the site's questions, and bounds on all that are seen
_SITES_SHARE = 1 / 3


def check_installed() -> None:
    try:
        import torch  # noqa: F401
    except ImportError:
        raise DataError("tuning the reader needs the extra `neural`: pip install 'fhirqa[neural]'") from None


def tuned_reader(
    reader: Reader, examples: Sequence[Example], lessons: Lessons, seed: int, progress: Progress
) -> Reader:
    """The package's own questions are mixed in, so that nothing is forgotten."""
    from fhirqa.qa.training.reader.adapters import Schedule, fit_adapters

    if not (own := [found for one in examples if (found := as_marked(one, lessons))]):
        return reader
    count = min(max(int(_ROUNDS * len(own) / _SITES_SHARE), _FEWEST), _MOST)
    weights = fit_adapters(_mixed(own, seed), Schedule(count, _RATE), reader.encoder, reader.arrays, seed, progress)
    return Reader(weights, reader.encoder)


def as_marked(example: Example, lessons: Lessons) -> MarkedQuestion | None:
    """With the sort and the roles that give its annotated form. None where no marking does."""
    if not (marking := _marking_of(example, lessons)):
        return None
    question, pieces, at = example.annotation.question, list[Piece](), 0
    for mark in sorted((*marking.marks, *marking.asides), key=lambda one: one.start):
        pieces += [Piece(question[at : mark.start]), Piece(mark.text, mark.role)]
        at = mark.end
    return MarkedQuestion(marking.sort, tuple(one for one in (*pieces, Piece(question[at:])) if one.text))


def _marking_of(example: Example, lessons: Lessons) -> Marking | None:
    if not example.is_answerable:
        has_cause = any(role == BEYOND for _, _, role in example.corrected)
        return example.corrected_marking() if has_cause else Marking(Sort.OTHER, ())
    corrected = {plain(example.annotation.question[start:end]): role for start, end, role in example.corrected}
    reading = example.right_reading(replace(lessons, phrases={**lessons.phrases, **corrected}))
    return reading.marking if reading else None


def _mixed(own: list[MarkedQuestion], seed: int) -> Iterator[MarkedQuestion]:
    packaged = Generator([one for one in marked_questions() if not one.is_held_out], seed)
    others, chance = iter(packaged), random.Random(seed)
    while True:
        if chance.random() >= _SITES_SHARE:
            yield next(others)
        else:
            question = chance.choice(own)
            yield question if chance.random() < 1 / 2 else _with_other_names(question, packaged)


def _with_other_names(question: MarkedQuestion, generator: Generator) -> MarkedQuestion:
    """So that it carries over to other concepts. The site's other words must stay, as they are the lesson."""
    varied = [one for one in generator.varied(question).pieces if one.role in NAMES]
    pieces = (next((new for new in varied if new.role == one.role), one) for one in question.pieces)
    return MarkedQuestion(question.sort, tuple(pieces))
