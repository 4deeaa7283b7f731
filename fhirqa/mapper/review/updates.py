"""What a run of the mapper adds to a review sheet."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from fhirqa.mapper.results import Suggestion
from fhirqa.mapper.review.rows import Doubt, ReviewRow
from fhirqa.mapper.terms import Term


@dataclass
class Update:
    changed: dict[int, ReviewRow] = field(default_factory=dict)  # by their places in the sheet
    added: list[ReviewRow] = field(default_factory=list)
    notes: Counter[str] = field(default_factory=Counter)


def update(rows: Sequence[ReviewRow], suggestions: Sequence[Suggestion], approve_from: float | None = None) -> Update:
    """New terms are added. A row that is there gets a code system if it had none, and may be approved by its score."""
    result, places = Update(), _places([row.term for row in rows], [one.term for one in suggestions])
    systems = {row.term.identity: row.term.system for row in rows}
    for fresh, at in zip(map(ReviewRow.of, suggestions), places, strict=True):
        row = fresh if at is None else rows[at]
        if fresh.term.system and not row.term.system:
            row = replace(row, term=replace(row.term, system=fresh.term.system))
            result.notes["row given its code system"] += 1
        if approve_from is not None and row.is_open and fresh.reaches(approve_from):
            row = _by_score(row, fresh, result.notes)
        if at is not None and row != rows[at]:
            result.changed[at] = row
        elif at is None:
            result.added.append(row)
            if (other := systems.get(row.term.identity, "")) and row.term.system not in ("", other):
                result.notes[f"row added beside its like in the code system {other}"] += 1
    return result


def _by_score(row: ReviewRow, fresh: ReviewRow, notes: Counter[str]) -> ReviewRow:
    """By today's score: the sheet's may be from another method, table or release."""
    approved = replace(fresh, term=row.term, comment=row.comment, decided_by=row.decided_by)
    if doubt := (approved.doubt if row.code in ("", fresh.code) else Doubt.OTHER_CODE):
        notes[f"high score left for a reviewer, as {doubt}"] += 1
        return row
    notes["row approved by its score"] += 1
    return approved.approved_by_score()


def _places(there: Sequence[Term], terms: Sequence[Term]) -> list[int | None]:
    """Each term's row, if it has one. No row serves two terms, and those that agree best are paired first."""
    free: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for at, term in enumerate(there):
        free[term.identity].append(at)
    places: list[int | None] = [None] * len(terms)
    tests: tuple[Callable[[Term, Term], bool], ...] = (_agree, _may_agree)
    for fits in tests:
        for number, term in enumerate(terms):
            own = free[term.identity] if places[number] is None else []
            if (found := next((at for at in own if fits(there[at], term)), None)) is not None:
                places[number] = found
                own.remove(found)
    return places


def _agree(one: Term, other: Term) -> bool:
    return (one.system, one.panel) == (other.system, other.panel)


def _may_agree(one: Term, other: Term) -> bool:
    """Two systems may share a code. Where there is no code, the panel tells one "Source" from another."""
    pairs = [(one.system, other.system)] + ([] if one.code else [(one.panel.casefold(), other.panel.casefold())])
    return all(first == second or not (first and second) for first, second in pairs)
