"""Searching and paging, which the server does so that a page never holds a whole chart."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

_Row = TypeVar("_Row")


def matching(rows: Iterable[_Row], search: str, words_of: Callable[[_Row], str]) -> list[_Row]:
    """Those that have every word of the search."""
    if not (wanted := search.casefold().split()):
        return list(rows)
    return [row for row in rows if all(map(words_of(row).casefold().__contains__, wanted))]


@dataclass(frozen=True)
class Page(Generic[_Row]):
    rows: Sequence[_Row]
    number: int
    first: int
    total: int

    @property
    def last(self) -> int:
        return self.first + len(self.rows) - 1


def paged(rows: Sequence[_Row], number: int, size: int) -> Page[_Row]:
    """A page past the end is the last."""
    number = max(1, min(number, -(-len(rows) // size)))
    start = (number - 1) * size
    return Page(rows[start : start + size], number, start + 1, len(rows))


@dataclass(frozen=True)
class Place:
    """In a list that is worked through one item at a time. `at` may be just past the end."""

    at: int
    back: int
    total: int
    done: int

    @classmethod
    def among(cls, is_open: Sequence[bool], at: int | None, after: int) -> "Place":
        """With no `at`, the next open item after the one just done."""
        left, total = [place for place, flag in enumerate(is_open) if flag], len(is_open)
        if at is None:
            at = next((place for place in left if place > after), left[0] if left else total)
        at = max(0, min(at, total))
        return cls(at, after if after >= 0 else at - 1, total, total - len(left))
