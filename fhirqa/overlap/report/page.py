"""The report: the paper's Table 1 and Figures 2 to 4, and the lists to act on."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import get_args

from fhirqa.files.writing import write_text
from fhirqa.overlap.report.results import DIRECTIONS, Overlap, Spread
from fhirqa.overlap.report.tally import EVERYONE
from fhirqa.overlap.study.calibration import ALL_PAIRS
from fhirqa.overlap.study.grouping import By
from fhirqa.overlap.study.pairs import Pair, band_of
from fhirqa.pages import Axis, Plot, Point, render

SIDES = {"coded": "Codes found in text", "text": "Text found in codes"}


def write_report(path: Path, result: Overlap) -> None:
    threshold = result.thresholds.threshold
    columns: list[tuple[str, By]] = [(EVERYONE, "record"), (EVERYONE, "visit")]
    columns += [(cohort, result.by) for cohort in result.cohorts]
    curves = {by: {SIDES[side]: result.curve(side, by) for side in DIRECTIONS} for by in get_args(By)}
    page = render(
        "overlap/report/report.html",
        result=result,
        sides=SIDES,
        columns=columns,
        characteristics=_characteristics(result, columns),
        impurity=impurity_plot(result.thresholds.impurity, threshold),
        examples=_examples(result.pairs()),
        curves={by: _plot(own, Axis.over("Matched", (0, 1), ".0%"), threshold) for by, own in curves.items()},
    )
    write_text(path, page)


def impurity_plot(curves: Mapping[str, Sequence[tuple[float, float]]], threshold: float) -> Plot | None:
    if ALL_PAIRS not in curves:
        return None
    axis = Axis.over("Weighted Gini impurity", [0, *(y for _, y in curves[ALL_PAIRS])])
    return _plot({ALL_PAIRS: curves[ALL_PAIRS]}, axis, threshold)


def _plot(curves: Mapping[str, Sequence[tuple[float, float]]], y: Axis, threshold: float) -> Plot:
    series = {
        name: [Point(x, value, f"{name}: {value:.3f}" * (mark := x == round(threshold, 2)), mark) for x, value in curve]
        for name, curve in curves.items()
    }
    return Plot(Axis.over("Similarity threshold", [point.x for own in series.values() for point in own]), y, series)


def _examples(pairs: list[Pair]) -> list[Pair]:
    """One at each step of the scale, and a condition where there is one."""
    chosen = {band_of(one.similarity): one for one in sorted(pairs, key=lambda one: one.domain == "condition")}
    return sorted(chosen.values(), key=lambda one: -one.similarity)


def _median(spread: Spread) -> str:
    return "{1:,.4g} ({0:,.4g}–{2:,.4g})".format(*spread.quartiles) if spread.quartiles else "–"


def _characteristics(result: Overlap, columns: Sequence[tuple[str, By]]) -> dict[str, list[str]]:
    table: dict[str, list[str]] = {}
    for cohort, by in columns:
        groups, female, age, coded, notes, text, per_note = (
            result.spread(measure, by, cohort)
            for measure in ("groups", "female", "age", "coded", "notes", "text", "text_per_note")
        )
        column = {
            "Patients": f"{groups.count:,}",
            "Female, of those whose sex is recorded": f"{female.total / female.count:.0%}" if female.count else "–",
            "Age": _median(age),
            "Records or visits": f"{groups.total:,}",
            "… for each patient": _median(groups),
            "Coded events": f"{coded.total:,}",
            "… events in each": _median(coded),
            "Notes": f"{notes.total:,}",
            "… notes in each": _median(notes),
            "Concepts in notes": f"{text.total:,}",
            "… concepts in each": _median(text),
            "… for each note": _median(per_note),
            "… for each coded event": f"{text.total / coded.total:.2f}" if coded.total else "–",
        }
        for heading, cell in column.items():
            table.setdefault(heading, []).append(cell)
    return table
