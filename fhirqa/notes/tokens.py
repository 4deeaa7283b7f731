"""A note as arrays with a row for each word, so that Python loops only over the few words that matter."""

import re
import struct
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fhirqa.normalizer.text.wordforms import LISTS, RULES, WORD, is_stop, numbers_of, singular
from fhirqa.normalizer.text.words import LETTERED, fold
from fhirqa.package_data import phrases

# Of a word
STOP, LETTER, TAKES_LETTER, AFTER_COMMA, PASSABLE, CLINICAL_ENDING, JOINING, HEAD, DOSE_UNIT = (
    1 << n for n in range(9)
)
# Of the gap before it
BREAK, COMMA, NEWLINE, FULL_STOP, COLON, PARENTHESIS, SYMBOL, WIDE, CLOSING = (1 << bit for bit in range(9, 18))
FIRST_FREE_BIT = 18

_ROW = np.dtype([("alone", "<u8"), ("among", "<u8"), ("marks", "<i8"), ("length", "<i8")])
_PACK = struct.Struct("<QQqq").pack
_PARTS_KEPT = 200_000
_JOINING_GAP = re.compile(r"[^\S\t]{0,5}|[-‐‑–'’/+&]|['’] |-\s*\n\s*")
_GAP_MARKS = {
    COMMA: re.compile(r"^,\s*$"),
    NEWLINE: re.compile(r"[\n\r\u2028\u2029\f]"),
    FULL_STOP: re.compile(r"""[.!?]["'’”)\]*]*\s|[。！？•]"""),
    COLON: re.compile(":"),
    PARENTHESIS: re.compile(r"\($"),
    WIDE: re.compile(r"\s\s$|\t"),
    CLOSING: re.compile(r"^\) "),
    SYMBOL: re.compile(r"[\[(][\s+\-−–]*[\])]|[☐☑☒✓✔;]|[\[?+]$"),
}
_ENDINGS = {ending: domain for domain, listing in RULES["endings"].items() for ending in phrases(listing)}
_ENDING = re.compile(f"(?<=[a-z]{{4}})({'|'.join(_ENDINGS)})$")
_ANY_ENDING = tuple(_ENDINGS)
_NOT_CLINICAL = frozenset(phrases(RULES["endings_except"]["words"]))


def domain_by_ending(word: str) -> str | None:
    base = singular(word)
    if not base.endswith(_ANY_ENDING):
        return None
    is_everyday = base in _NOT_CLINICAL or word.lower().endswith("oses")  # "supposes" is no plural
    return _ENDINGS[match[1]] if not is_everyday and (match := _ENDING.search(base)) else None


@dataclass(slots=True)
class Tokens:
    """`parts` is the text cut up: gap, word, gap, ..., gap. So word n is part 2n + 1."""

    text: str
    parts: list[str]
    starts: NDArray[np.int64]
    ends: NDArray[np.int64]
    alone: NDArray[np.uint64]
    among: NDArray[np.uint64]
    marks: NDArray[np.int64]

    def marked(self, mark: int) -> list[int]:
        places: list[int] = (self.marks & mark).nonzero()[0].tolist()
        return places


class Lexer(dict[str, bytes]):
    """Works out each distinct word and gap once. `marks` gives further bits for words in lower case."""

    def __init__(self, marks: Mapping[str, int]) -> None:
        self._marks = dict(marks)
        for mark, words in (
            (TAKES_LETTER, LETTERED),
            (AFTER_COMMA, LISTS["after_comma"]),
            (PASSABLE, LISTS["passable"]),
            (JOINING, LISTS["joining"]),
            (HEAD, LISTS["heads"]),
            (DOSE_UNIT, LISTS["dose_units"]),
            (LETTER, "as"),
        ):
            self._marks |= {word: self._marks.get(word, 0) | mark for word in words}

    def __missing__(self, part: str) -> bytes:
        if len(self) > _PARTS_KEPT:
            self.clear()
        if WORD.match(part):
            marks = self._marks.get(fold(part), 0) | STOP * is_stop(part)
            marks |= CLINICAL_ENDING * bool(len(part) > 6 and domain_by_ending(part))
            row = _PACK(*numbers_of(part), marks, len(part))
        else:
            marks = sum(mark for mark, pattern in _GAP_MARKS.items() if pattern.search(part))
            is_wrap = part.isspace() and "\t" not in part and marks == NEWLINE
            row = _PACK(0, 0, marks | BREAK * (not is_wrap and not _JOINING_GAP.fullmatch(part)), len(part))
        self[part] = row
        return row

    def read(self, text: str) -> Tokens:
        parts = WORD.split(text)
        rows = np.frombuffer(b"".join(map(self.__getitem__, parts)), dtype=_ROW)
        ends, words = rows["length"].cumsum(), rows[1::2]
        marks = words["marks"] | rows["marks"][:-1:2]
        return Tokens(text, parts, ends[:-1:2], ends[1::2], words["alone"], words["among"], marks)
