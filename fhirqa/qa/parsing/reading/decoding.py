"""From the reader's scores to the likeliest markings."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import groupby
from math import prod

import numpy as np

from fhirqa.normalizer.models.encoder import Vectors
from fhirqa.qa.parsing.reading.marks import Marking, Stretch, marked
from fhirqa.qa.parsing.reading.network import Scores
from fhirqa.qa.parsing.roles import ASIDE, BEYOND, LIMITS, NAMES, ROLES, UNANSWERABLE, UNMARKED, Sort
from fhirqa.qa.parsing.wording import small_words

NAME = "name"  # any role of a named thing; which one is settled for the whole span
_BEAM, _KEPT = 12, 10
_QUESTIONS_KEPT = 256  # a table asks each of them of every chart
_LEAST_WORD, _LEAST_SHARE, _LEAST_OTHER_NAME = 0.01, 0.004, 0.1
_NAME_COLUMNS = [ROLES.index(role) for role in NAMES]
_SKIP_COLUMNS = [ROLES.index(UNMARKED), ROLES.index(ASIDE)]
_OTHER_COLUMNS = [at for at in range(len(ROLES)) if at not in _NAME_COLUMNS + _SKIP_COLUMNS]
_CLASSES = (UNMARKED, NAME, *(ROLES[at] for at in _OTHER_COLUMNS))
# Two spans of any other role side by side mean what one does.
_REPEATED = {NAME, "date", "length", *LIMITS}
_DECIMAL = re.compile(r"\d+\.\d+")  # no span ends inside one
_Labels = tuple[tuple[str, int], ...]  # for each word, its class and the word at which its span opens


@lru_cache(_QUESTIONS_KEPT)
def classes(scores: Scores) -> Vectors:
    """With the roles that differ in nothing that matters for a span's edges added up."""
    pooled = (scores.roles[:, columns].sum(axis=1, keepdims=True) for columns in (_SKIP_COLUMNS, _NAME_COLUMNS))
    return np.concatenate([*pooled, scores.roles[:, _OTHER_COLUMNS]], axis=1)


def likeliest_roles(scores: Scores) -> list[str]:
    """For each word a role, or NAME."""
    found = [_CLASSES[at] for at in classes(scores).argmax(axis=1)]
    return [own or (ASIDE if _is_aside(scores, at) else UNMARKED) for at, own in enumerate(found)]


def without_sorts(scores: Scores, sorts: Collection[Sort]) -> Scores:
    left = (scores.sorts + 1e-9) * np.array([one not in sorts for one in Sort], dtype=np.float32)
    return replace(scores, sorts=left / left.sum())


def markings(scores: Scores, given: Sequence[Stretch] = ()) -> list[Marking]:
    """The likeliest first. The `given` spans are taken as they are; the first of two that overlap counts."""
    return list(_markings(scores, tuple(given)))


@lru_cache(_QUESTIONS_KEPT)
def _markings(scores: Scores, given: tuple[Stretch, ...]) -> list[Marking]:
    sorts = [(sort, float(own)) for sort, own in zip(Sort, scores.sorts, strict=True) if own >= _LEAST_WORD]
    found = [Marking(sort, (), probability=own) for sort, own in sorts if sort in UNANSWERABLE]
    choices = [
        (own * chance * share, weakest, sort, stretches)
        for labels, chance, weakest in _beam(scores, given)
        for stretches, share in _stretches(scores, labels)
        for sort, own in sorts
        if sort not in UNANSWERABLE
    ]
    choices.sort(key=lambda one: -one[0])
    for probability, weakest, sort, stretches in choices[:_KEPT]:
        if probability >= choices[0][0] * _LEAST_SHARE:
            marking = marked(scores.question, scores.words, sort, stretches)
            found.append(replace(marking, probability=probability, weakest=weakest))
    return sorted(found, key=lambda one: -one.probability)


def _beam(scores: Scores, given: Sequence[Stretch]) -> list[tuple[_Labels, float, float]]:
    forced: dict[int, tuple[str, int]] = {}
    for start, end, role in given:
        inside = [at for at, word in enumerate(scores.words) if start <= word.start < end]
        if forced.keys().isdisjoint(inside):
            forced |= dict.fromkeys(inside, (role, inside[0]) if inside else ("", 0))
    decimals = [range(one.start() + 1, one.end()) for one in _DECIMAL.finditer(scores.question)]
    beam: list[tuple[_Labels, float, float]] = [((), 1.0, 1.0)]
    for at, (row, opens) in enumerate(zip(classes(scores), scores.opens.tolist(), strict=True)):
        options = [(_CLASSES[one], float(row[one])) for one in np.flatnonzero(row >= min(_LEAST_WORD, row.max()))]
        longer = []
        for labels, chance, weakest in beam:
            if at in forced or (at and any(scores.words[at].start in one for one in decimals)):
                steps = [(forced[at] if at in forced else labels[-1], 1.0)]
            else:
                steps = _steps(labels, options, opens, at - 1 in forced)
            longer += [((*labels, label), chance * own, min(weakest, own)) for label, own in steps]
        beam = sorted(longer, key=lambda one: -one[1])[:_BEAM]
    return beam


def _steps(
    labels: _Labels, options: list[tuple[str, float]], opens: float, must_open: bool
) -> list[tuple[tuple[str, int], float]]:
    steps = []
    for name, chance in options:
        if name and labels and labels[-1][0] == name and not must_open:
            ways = ((labels[-1], 1 - opens), ((name, len(labels)), opens)) if name in _REPEATED else ((labels[-1], 1),)
            steps += [(label, chance * own) for label, own in ways if own >= _LEAST_WORD]
        else:
            steps.append(((name, len(labels) if name else 0), chance))
    return steps


def _stretches(scores: Scores, labels: _Labels) -> Iterator[tuple[list[Stretch], float]]:
    """With each name's likeliest role, and then with each other that one of them may have."""
    named = [(ASIDE, 0) if not label[0] and _is_aside(scores, at) else label for at, label in enumerate(labels)]
    choices: list[list[tuple[Stretch, float]]] = []
    for (role, _), run in groupby(range(len(named)), named.__getitem__):
        inside = list(run)
        start, end = scores.words[inside[0]].start, scores.words[inside[-1]].end
        if role == NAME:
            choices.append([((start, end, own), share) for own, share in _roles_of_a_name(scores, inside)])
        elif role and not (role == BEYOND and all(scores.words[at].text in small_words("articles") for at in inside)):
            choices.append([((start, end, role), 1.0)])
    best = [own[0] for own in choices]
    for variant in (best, *([*best[:at], own[1], *best[at + 1 :]] for at, own in enumerate(choices) if own[1:])):
        yield [stretch for stretch, _ in variant], prod(share for _, share in variant)


def _roles_of_a_name(scores: Scores, inside: list[int]) -> list[tuple[str, float]]:
    """The likeliest one or two for the span of these words, each with its share."""
    shares = scores.roles[inside][:, _NAME_COLUMNS].sum(axis=0) + 1e-9
    ranked = sorted(zip(shares / shares.sum(), NAMES, strict=True), reverse=True)[:2]
    ranked = ranked[:1] if [own for _, own in ranked] == ["problem", "vaccine"] else ranked  # "had shingles"
    kept = [(own, float(share)) for share, own in ranked if share >= _LEAST_OTHER_NAME or own == ranked[0][1]]
    return [(own, share / sum(one for _, one in kept)) for own, share in kept]


def _is_aside(scores: Scores, at: int) -> bool:
    return bool(scores.roles[at, _SKIP_COLUMNS[1]] > scores.roles[at, _SKIP_COLUMNS[0]])
