"""What a corpus holds: the paper's Figures 3 and 4, and its Table 1."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from fhirqa.corpus.annotations import Annotation
from fhirqa.corpus.lines import AnswerKind
from fhirqa.pages import render
from fhirqa.qa.training.annotating import shape_in

_PAIRS_SHOWN = 5
_ANSWER_TYPES = {"latest": "Value", "earliest": "Value", "max": "Max/Min", "min": "Max/Min"}
PAIR_HEADER = ("Resource type", "Answer type", "Questions", "Example", "Form")


@dataclass(frozen=True)
class Statistics:
    questions: int
    patients: int
    resource_types: dict[str, int]
    answer_types: dict[str, int]
    commonest: list[tuple[str, str, int, str, str]]  # as PAIR_HEADER says

    def to_html(self) -> str:
        return render("qa/training/statistics.html", statistics=self, header=PAIR_HEADER)


def _types(annotation: Annotation) -> tuple[str, str]:
    if annotation.answer_kind is AnswerKind.UNANSWERABLE:
        return "none", annotation.answer_kind.capitalize()
    shape = shape_in(annotation).in_paper
    resource = next(iter(annotation.answer), "").rpartition("/")[0] or "unknown"
    resource = resource if annotation.answer_kind is AnswerKind.RECORDS else annotation.answer_kind.value
    return resource, "Is state" if shape.is_yes_or_no else _ANSWER_TYPES.get(shape.head, shape.head.capitalize())


def statistics(annotations: Sequence[Annotation]) -> Statistics:
    pairs = list(map(_types, annotations))
    examples = dict(zip(reversed(pairs), reversed(annotations), strict=True))
    return Statistics(
        questions=len(annotations),
        patients=len({one.patient for one in annotations} - {""}),
        resource_types=dict(Counter(resource for resource, _ in pairs).most_common()),
        answer_types=dict(Counter(answer for _, answer in pairs).most_common()),
        commonest=[
            (*pair, count, examples[pair].bracketed, examples[pair].form or examples[pair].simple_form)
            for pair, count in Counter(pairs).most_common(_PAIRS_SHOWN)
        ],
    )
