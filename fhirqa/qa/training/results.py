"""What an evaluation found, as figures and as a page."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from itertools import accumulate
from math import sqrt
from typing import Any

from fhirqa.corpus.annotations import Annotation
from fhirqa.corpus.lines import AnswerKind
from fhirqa.normalizer.models.trained import Settings
from fhirqa.pages import Axis, Plot, Point, render
from fhirqa.qa.answer import Answer

_Z = 1.96


@dataclass(frozen=True)
class Outcome:
    """Each judgement is None where the annotation gives nothing to judge by."""

    annotation: Annotation
    answer_type: str
    parsed: str = ""
    is_parsed: bool | None = None
    is_generated: bool | None = None
    is_frame_right: bool | None = None
    is_window_right: bool | None = None
    has_roles: bool | None = None  # those that its annotator corrected
    normalized: str = ""
    is_normalized: bool | None = None
    is_unseen: bool = False
    answer: Answer | None = None
    expected: str = ""
    patient: str = ""  # the name
    is_answered: bool | None = None
    is_right: bool | None = None

    def is_right_as(self, kind: AnswerKind) -> bool | None:
        return self.is_right if self.annotation.answer_kind is kind else None

    @property
    def is_covered(self) -> bool | None:
        return None if self.annotation.answer_kind is AnswerKind.UNANSWERABLE else self.is_answered


def wilson(right: int, total: int) -> tuple[float, float]:
    """The 95% interval of a share."""
    share = right / total
    centre, spread = share + _Z**2 / (2 * total), _Z * sqrt(share * (1 - share) / total + _Z**2 / (4 * total**2))
    return max((centre - spread) / (1 + _Z**2 / total), 0), min((centre + spread) / (1 + _Z**2 / total), 1)


def _measure(judgements: Iterable[bool | None]) -> dict[str, Any]:
    made = [one for one in judgements if one is not None]
    if not made:
        return {"accuracy": None, "interval": None, "questions": 0}
    return {"accuracy": sum(made) / len(made), "interval": wilson(sum(made), len(made)), "questions": len(made)}


_MEASURES: dict[str, tuple[str, Callable[[Outcome], bool | None]]] = {
    "parser": ("Parser (simple form, gold spans)", lambda one: one.is_parsed),
    "generated": ("Right candidate generated", lambda one: one.is_generated),
    "time_frame": ("Time frame (history, status, visit...)", lambda one: one.is_frame_right),
    "time_expression": ("Time expression", lambda one: one.is_window_right),
    "normalizer": ("Normaliser", lambda one: one.is_normalized),
    "normalizer_unseen": ("Normaliser, unseen phrases", lambda one: one.is_normalized if one.is_unseen else None),
    "end_to_end": ("End to end", lambda one: one.is_right),
    "no_record": ("End to end, no record", lambda one: one.is_right_as(AnswerKind.NO_RECORD)),
    "unanswerable": ("End to end, cannot be answered", lambda one: one.is_right_as(AnswerKind.UNANSWERABLE)),
    "corrected_roles": ("Corrected roles", lambda one: one.has_roles),
    "precision": ("Precision (right, of those answered)", lambda one: one.is_right if one.is_answered else None),
    "coverage": ("Coverage (answered)", lambda one: one.is_covered),
}
_UNTRAINED = [name for name in _MEASURES if name not in ("time_frame", "normalizer_unseen")]
_BY_GROUP = ("parser", "normalizer", "end_to_end")


def _measures(outcomes: Sequence[Outcome], names: Iterable[str]) -> dict[str, Any]:
    return {"questions": len(outcomes)} | {name: _measure(map(_MEASURES[name][1], outcomes)) for name in names}


def _shown(measure: dict[str, Any]) -> str:
    return (
        "–"
        if measure["accuracy"] is None
        else "{:.1%} ({:.1%} to {:.1%})".format(measure["accuracy"], *measure["interval"])
    )


def _share(measure: dict[str, Any] | None) -> str:
    return f"{measure['accuracy']:.1%}" if measure and measure["accuracy"] is not None else "–"


@dataclass(frozen=True)
class Evaluation:
    method: str
    settings: Settings
    outcomes: tuple[Outcome, ...]
    untrained: tuple[Outcome, ...]  # the package's own model on the same questions

    def to_json(self) -> dict[str, Any]:
        def grouped(key: Callable[[Outcome], str]) -> dict[str, Any]:
            names = sorted(set(map(key, self.outcomes)) - {""})
            return {name: _measures([one for one in self.outcomes if key(one) == name], _BY_GROUP) for name in names}

        result: dict[str, Any] = {"method": self.method, "settings": asdict(self.settings)} | _measures(
            self.outcomes, _MEASURES
        )
        result["end_to_end"] |= {name: result[name]["accuracy"] for name in ("precision", "coverage")}
        return result | {
            "untrained": _measures(self.untrained, _UNTRAINED),
            "by_resource": grouped(lambda one: next(iter(one.annotation.answer), "").rpartition("/")[0]),
            "by_answer_type": grouped(lambda one: one.answer_type),
        }

    @property
    def tables(self) -> dict[tuple[str, ...], list[tuple[object, ...]]]:
        """Each header with its rows."""
        figures = self.to_json()
        before = {name: _share(figures["untrained"].get(name)) for name in _MEASURES}
        rows: list[tuple[object, ...]] = [
            (label, figures[name]["questions"], _shown(figures[name]), before[name])
            for name, (label, _) in _MEASURES.items()
            if figures[name]["questions"] or name in _BY_GROUP
        ]
        tables: dict[tuple[str, ...], list[tuple[object, ...]]] = {
            ("Measure", "Questions", "Trained (95% interval)", "Untrained"): rows
        }
        for title, key in (("Resource", "by_resource"), ("Answer type", "by_answer_type")):
            rows = [
                (name, own["questions"], *(_shown(own[one]) for one in _BY_GROUP)) for name, own in figures[key].items()
            ]
            tables |= {(title, "Questions", "Parser", "Normaliser", "End to end"): rows} if rows else {}
        return tables

    def to_html(self) -> str:
        """With the errors, which quote the charts."""
        return render("qa/training/evaluation.html", evaluation=self, plot=self._precision_by_coverage())

    def _precision_by_coverage(self) -> Plot | None:
        """As answers below some confidence are withheld."""
        asked = [(one.answer.confidence, bool(one.is_right), one.is_answered) for one in self.outcomes if one.answer]
        answered = sorted(
            ((confidence, right) for confidence, right, is_answered in asked if is_answered), key=lambda pair: -pair[0]
        )
        right_so_far = accumulate(right for _, right in answered)
        points = {
            confidence: Point(count / len(asked), right / count, f"confidence of {confidence} or more")
            for count, ((confidence, _), right) in enumerate(zip(answered, right_so_far, strict=True), 1)
        }
        precision = Axis.over("Precision", [1, 0.96, *(one.y for one in points.values())], as_percent=True)
        return (
            Plot(Axis.over("Coverage", [0, 1], as_percent=True), precision, {"": list(points.values())})
            if points
            else None
        )
