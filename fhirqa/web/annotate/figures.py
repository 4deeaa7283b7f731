"""How fast people annotate, and how far they agree."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from statistics import mean, median

from fhirqa.corpus.annotations import Annotation
from fhirqa.web.annotate.reviews import Comparison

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
    """Shares of reviews."""

    reviews: int
    overall: float
    concept: float
    form: float
    answer: float
    kappa: float | None  # Cohen's, on the simple form


def agreement(looks: Sequence[Comparison]) -> Agreement | None:
    if not looks:
        return None
    seen = Counter(one.seen_form for one in looks)
    chance = sum(seen[one.given_form] for one in looks if one.given_form is not None) / len(looks) ** 2
    same = mean(one.seen_form == one.given_form for one in looks)
    shares = (mean(getattr(one, part) for one in looks) for part in ("overall", "concept", "form", "answer"))
    overall, concept, form, answer = shares
    return Agreement(len(looks), overall, concept, form, answer, (same - chance) / (1 - chance) if chance < 1 else None)
