"""A question as spans with roles."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from fhirqa.qa.parsing.reading.network import Word
from fhirqa.qa.parsing.roles import ASIDE, Sort

Stretch = tuple[int, int, str]  # start and end in characters, and a role


@dataclass(frozen=True, slots=True)
class Mark:
    role: str
    text: str
    start: int = 0
    end: int = 0
    first: int = 0  # its first and last word, counted without asides
    last: int = 0
    gap: tuple[str, ...] = ()  # the unmarked words since the mark before

    def __hash__(self) -> int:
        return hash((self.role, self.first))

    @property
    def plain(self) -> str:
        return " ".join(self.text.lower().split())

    def distance(self, other: "Mark") -> int:
        """The words between the two."""
        return max(self.first - other.last, other.first - self.last, 1) - 1

    def run_on(self, following: "Mark") -> "Mark":
        """One mark for the two, and the words between them."""
        return replace(self, text=" ".join((self.text, *following.gap, following.text)), last=following.last)


@dataclass(frozen=True, slots=True)
class Marking:
    """One way to read a question's words."""

    sort: Sort
    marks: tuple[Mark, ...]
    asides: tuple[Mark, ...] = ()
    unmarked: tuple[str, ...] = ()
    probability: float = 1.0
    weakest: float = 1.0  # the probability of its least sure word
    strange: tuple[str, ...] = ()  # the unmarked words that no training question leaves unmarked

    def of(self, *roles: str) -> list[Mark]:
        return [one for one in self.marks if one.role in roles]


def marked(question: str, words: Sequence[Word], sort: Sort, stretches: Iterable[Stretch]) -> Marking:
    marks, asides, unmarked = list[Mark](), list[Mark](), list[str]()
    at = count = 0
    for start, end, role in (*sorted(stretches), (len(question), len(question), ASIDE)):
        gap = [word.text for word in words if at <= word.start < start]
        unmarked += gap
        length = 0 if role == ASIDE else sum(start <= word.start < end for word in words)
        at, count = end, count + len(gap) + length
        if role != ASIDE:
            since = len(unmarked) - (count - length - (marks[-1].last + 1 if marks else 0))
            marks.append(Mark(role, question[start:end], start, end, count - length, count - 1, (*unmarked[since:],)))
        elif start < end:
            asides.append(Mark(role, question[start:end], start, end))
    return Marking(sort, tuple(marks), tuple(asides), tuple(unmarked))
