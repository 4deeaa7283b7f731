"""Questions with their roles marked inline: `time: [When|when] was her [last|last] [A1c|test]?`."""

import re
import zlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

from fhirqa.errors import DataError
from fhirqa.qa.parsing.roles import ROLES, UNMARKED, Sort

FOLDER = Path(__file__).parents[1] / "questions"
_SPAN = re.compile(r"\[([^\[\]|]+)\|(\w+)\]")
_HELD_OUT_ONE_IN = 14


@dataclass(frozen=True, slots=True)
class Piece:
    text: str
    role: str = UNMARKED


@dataclass(frozen=True, slots=True)
class MarkedQuestion:
    sort: Sort
    pieces: tuple[Piece, ...]

    @classmethod
    def parse(cls, line: str) -> Self:
        sort, _, marked = line.strip().partition(": ")
        parts = [*_SPAN.split(marked), "", UNMARKED]
        pieces = [
            piece
            for gap, text, role in zip(parts[::3], parts[1::3], parts[2::3], strict=True)
            for piece in (Piece(gap), Piece(text, role))
            if piece.text
        ]
        if sort not in Sort.__members__.values() or any(one.role not in ROLES or "|" in one.text for one in pieces):
            raise DataError(f"not a marked question: {line}")
        return cls(Sort(sort), tuple(pieces))

    def __str__(self) -> str:
        return f"{self.sort}: " + "".join(f"[{one.text}|{one.role}]" if one.role else one.text for one in self.pieces)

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
