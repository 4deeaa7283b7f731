"""The report: what was found, the lists to act on, and then the paper's table and figures."""

from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path

from fhirqa.files.writing import write_text
from fhirqa.overlap.matching.points import Side
from fhirqa.overlap.report.results import DIRECTIONS, Overlap, Share, Spread
from fhirqa.overlap.report.tally import EVERYONE
from fhirqa.overlap.study.calibration import ALL_PAIRS
from fhirqa.overlap.study.grouping import By
from fhirqa.overlap.study.pairs import Pair, band_of
from fhirqa.pages import Axis, Plot, Point, render

SIDES = {"coded": "Codes found in text", "text": "Text found in codes"}
_MODIFIERS = {"negated": "denied", "historical": "past", "hypothetical": "supposed", "other_person": "a relative's"}
_GROUPINGS: tuple[By, ...] = ("record", "visit")


def write_report(path: Path, result: Overlap) -> None:
    """A grouping, a cohort or a figure with nothing in it is left out."""
    threshold = result.thresholds.threshold
    by_domain = {by: tables for by in _GROUPINGS if (tables := _by_domain(result, by))}
    cohorts = {cohort: tables for cohort in result.cohorts if (tables := _by_domain(result, result.by, cohort))}
    columns: list[tuple[str, By]] = [(EVERYONE, by) for by in _GROUPINGS if result.spread("groups", by).count]
    columns += [(cohort, result.by) for cohort in cohorts]
    # With one side empty, nothing matches at any threshold.
    curves = {
        by: {SIDES[side]: result.curve(side, by) for side in tables}
        for by, tables in by_domain.items()
        if len(tables) == len(SIDES)
    }
    page = render(
        "overlap/report/report.html",
        result=result,
        sides=SIDES,
        modifiers=_MODIFIERS,
        next_figure=count(1).__next__,
        never_coded=result.unmatched("text"),
        never_written=result.unmatched("coded"),
        by_domain=by_domain,
        outside=result.left_out("outside visits"),
        cohorts=cohorts,
        columns=columns,
        characteristics=_characteristics(result, columns),
        impurity=impurity_plot(result.thresholds.impurity, threshold),
        examples=_examples(result.pairs()),
        curves={by: _plot(own, Axis.over("Matched", (0, 1), as_percent=True), threshold) for by, own in curves.items()},
    )
    write_text(path, page)


def _by_domain(result: Overlap, by: By, cohort: str = EVERYONE) -> dict[Side, dict[str, Share]]:
    rows = {"All": None} | {domain.capitalize(): domain for domain in result.domains}
    tables = {
        side: {name: share for name, domain in rows.items() if (share := result.share(side, by, domain, cohort)).total}
        for side in DIRECTIONS
    }
    return {side: own for side, own in tables.items() if own}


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
            "… per patient": _median(groups),
            "Coded events": f"{coded.total:,}",
            "… events per record or visit": _median(coded),
            "Notes": f"{notes.total:,}",
            "… notes per record or visit": _median(notes),
            "Concepts in notes": f"{text.total:,}",
            "… concepts per record or visit": _median(text),
            "… per note": _median(per_note),
            "… per coded event": f"{text.total / coded.total:.2f}" if coded.total else "–",
        }
        for heading, cell in column.items():
            table.setdefault(heading, []).append(cell)
    return table
