"""How fast people annotate, and how far they agree."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from statistics import mean, median

from fhirqa.corpus.annotations import Annotation
from fhirqa.web.annotate.reviews import reviews_of

BREAK = 600  # seconds between two questions, beyond which the annotator was doing something else


@dataclass(frozen=True)
class Pace:
    author: str
    questions: int
    median_seconds: float | None
    hourly: float | None
    as_proposed: float | None


def paces(annotations: Sequence[Annotation]) -> list[Pace]:
    by_author = defaultdict(list)
    for annotation in annotations:
        by_author[annotation.author].append(annotation)
    return [_pace(author, own) for author, own in sorted(by_author.items())]


def _pace(author: str, annotations: list[Annotation]) -> Pace:
    times = []
    for annotation in annotations:
        with suppress(ValueError):
            times.append(datetime.fromisoformat(str(annotation.extra.get("created"))).timestamp())
    gaps = [later - earlier for earlier, later in pairwise(sorted(times)) if later - earlier <= BREAK]
    proposed = [one.extra["as_proposed"] is True for one in annotations if "as_proposed" in one.extra]
    return Pace(
        author,
        len(annotations),
        median(gaps) if gaps else None,
        3600 / mean(gaps) if any(gaps) else None,
        mean(proposed) if proposed else None,
    )


@dataclass(frozen=True)
class Agreement:
    """Shares of reviews. A rejection disagrees on everything."""

    reviews: int
    overall: float
    concept: float
    form: float
    answer: float
    kappa: float | None  # Cohen's, on the simple form


def agreement(annotations: Sequence[Annotation]) -> Agreement | None:
    """By each reviewer's first look, so that settling a dispute does not hide it."""
    first = [one for own in annotations for one in {one.by: one for one in [*reviews_of(own)][::-1]}.values()]
    if not first:
        return None

    def share(part: str) -> float:
        return mean(one.gave is not None and getattr(one.gave, part) == getattr(one.saw, part) for one in first)

    seen = Counter(one.saw.simple_form for one in first)
    chance = sum(seen[one.gave.simple_form] for one in first if one.gave) / len(first) ** 2
    return Agreement(
        len(first),
        mean(one.gave is not None and one.gave.is_like(one.saw) for one in first),
        share("question"),
        share("simple_form"),
        share("answer"),
        (share("simple_form") - chance) / (1 - chance) if chance < 1 else None,
    )
