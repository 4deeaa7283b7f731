"""What `qa map` prints."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

from fhirqa.commands.terminal import print_json, print_table, say

if TYPE_CHECKING:
    from fhirqa.mapper.methods.evaluation import Evaluation
    from fhirqa.mapper.results import Suggestion


def show_suggestions(suggestions: Sequence["Suggestion"], as_json: bool) -> None:
    if as_json:
        for one in suggestions:
            print_json(one.to_json())
        return
    rows: list[tuple[str, ...]] = []
    for one in suggestions:
        lines = [("unmapped", "", "", one.note)] * one.is_unmapped
        lines += [(found.code, found.name, f"{found.score:.2f}", found.reason) for found in one.candidates]
        local = one.term.code, one.term.name, one.term.specimen
        rows += [(*(("", "", "") if at else local), *line) for at, line in enumerate(lines)]
    if rows:
        print_table(("Code", "Term", "Specimen", "LOINC", "Name", "Score", "Reason"), rows)


def show_evaluation(result: "Evaluation", as_json: bool) -> None:
    if as_json:
        print_json(asdict(result))
        return
    by_term: dict[str, list[str]] = {}
    by_volume: dict[str, list[str]] = {}
    tests: dict[str, list[str]] = {}
    for score in result.scores:
        by_term.setdefault(score.method, []).append(f"{score.by_term:.0%} ({score.right})")
        if score.by_volume is not None:
            by_volume.setdefault(score.method, []).append(f"{score.by_volume:.0%}")
    for one in result.differences:
        figures = "too few" if one.p is None else f"{one.chi_squared:.2f} (p = {one.p:.2g})"
        tests.setdefault(" vs ".join(one.methods), []).append(figures)
    for title, rows in {
        f"By term (n = {result.terms:,})": by_term,
        "By volume": by_volume,
        "Chi-squared": tests,
    }.items():
        if rows:
            print_table((title, "Top 1", "Top 3", "Top 5"), ((name, *cells) for name, cells in rows.items()))
            say("")
    for note in result.notes:
        say(note)
