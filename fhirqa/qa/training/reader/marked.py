"""Questions with their roles marked inline: `time: [When|when] was her [last|last] [A1c|test]?`."""

import re
import zlib
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Self

from fhirqa.errors import DataError
from fhirqa.qa.parsing.roles import OUTSIDE, PARTS, ROLES, UNMARKED, Sort

FOLDER = Path(__file__).parents[1] / "questions"
_SPAN = re.compile(r"\[([^\[\]|]+)\|(\w+)\]|\{(\w+%?): |(\})")
_HELD_OUT_ONE_IN = 14


@dataclass(frozen=True, slots=True)
class Piece:
    text: str
    role: str = UNMARKED
    part: str | None = None  # of a piece with no text: the part that starts here, or OUTSIDE

    def __str__(self) -> str:
        if self.part is not None:
            return f"{{{self.part}: " if self.part else "}"
        return f"[{self.text}|{self.role}]" if self.role else self.text


@dataclass(frozen=True, slots=True)
class MarkedQuestion:
    sort: Sort
    pieces: tuple[Piece, ...]

    @classmethod
    def parse(cls, line: str) -> Self:
        sort, _, marked = line.strip().partition(": ")
        pieces, at = list[Piece](), 0
        for match in _SPAN.finditer(marked):
            text, role, part, closing = match.groups("")
            pieces += [Piece(marked[at : match.start()]), Piece(text, role, part if part or closing else None)]
            at = match.end()
        pieces = [one for one in (*pieces, Piece(marked[at:])) if one.text or one.part is not None]
        is_odd = any(one.role not in ROLES or (one.part or OUTSIDE) not in PARTS or "|" in one.text for one in pieces)
        if is_odd or sort not in Sort.__members__.values():
            raise DataError(f"not a marked question: {line}")
        return cls(Sort(sort), tuple(pieces))

    def __str__(self) -> str:
        return f"{self.sort}: " + "".join(map(str, self.pieces))

    @property
    def text(self) -> str:
        return "".join(one.text for one in self.pieces)

    @property
    def spans(self) -> list[tuple[int, int, str]]:
        found, start = [], 0
        for piece in self.pieces:
            found += [(start, start + len(piece.text), piece.role)] if piece.role else []
            start += len(piece.text)
        return found

    @property
    def parts(self) -> list[tuple[int, int, str]]:
        starts = accumulate((len(one.text) for one in self.pieces), initial=0)
        edges = [(start, one.part) for start, one in zip(starts, self.pieces, strict=False) if one.part is not None]
        return [(start, end, part) for (start, part), (end, _) in pairwise(edges) if part]

    @property
    def is_held_out(self) -> bool:
        """The reader never trains on these, so that they show how far it can be trusted on new wording."""
        return zlib.crc32(self.text.lower().encode()) % _HELD_OUT_ONE_IN == 0


@cache
def marked_questions() -> tuple[MarkedQuestion, ...]:
    """The package's own. They are model-written and model-labelled."""
    lines = (line for file in sorted(FOLDER.glob("*.txt")) for line in file.read_text(encoding="utf-8").splitlines())
    return tuple(MarkedQuestion.parse(line) for line in lines if line.strip())


def record_names() -> list[tuple[str, str, str]]:
    """A kind of record, a name as a chart has it, and a phrase for it as a question has it."""
    rows = (line.split("\t") for line in (FOLDER / "names.tsv").read_text(encoding="utf-8").splitlines()[1:])
    return [(kind, record, phrase) for kind, record, phrase in rows]
