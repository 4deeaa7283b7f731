"""A note as arrays with a row for each word, so that Python loops only over the few words that matter."""

import re
import struct
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fhirqa.normalizer.text.wordforms import LISTS, RULES, WORD, is_stop, numbers_of, singular
from fhirqa.normalizer.text.words import LETTERED, fold
from fhirqa.package_data import phrases

# Of a word
STOP, LETTER, TAKES_LETTER, AFTER_COMMA, PASSABLE, CLINICAL_ENDING, JOINING, DOSE_UNIT = (1 << n for n in range(8))
LOWER, CAPITALISED, SHORT, HEAD, AMBIGUOUS, HONORIFIC, QUITTING, DIGITS = (1 << bit for bit in range(8, 16))
# Of the gap before it
BREAK, COMMA, NEWLINE, FULL_STOP, COLON, PARENTHESIS, SYMBOL, WIDE, CLOSING = (1 << bit for bit in range(16, 25))
BLANK_LINE, WRAP, QUESTION, DOT, DASH, PUNCTUATED = (1 << bit for bit in range(25, 31))
FIRST_FREE_BIT = 31

_ROW = np.dtype([("alone", "<u8"), ("among", "<u8"), ("marks", "<i8"), ("length", "<i8")])
_PACK = struct.Struct("<QQqq").pack
_PARTS_KEPT = 200_000
_JOINING_GAP = re.compile(r"[^\S\t]{0,5}|[-‐‑–'’/+&]|['’] |-\s*\n\s*")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_GAP_MARKS = {
    COMMA: re.compile(r"^,\s*$"),
    NEWLINE: re.compile(r"[\n\r\u2028\u2029\f]"),
    FULL_STOP: re.compile(r"""[.!?]["'’”)\]*]*\s|[。！？•]|\.,\Z"""),  # some exports write a line break as a comma
    COLON: re.compile(":"),
    PARENTHESIS: re.compile(r"\($"),
    WIDE: re.compile(r"\s\s$|\t"),
    CLOSING: re.compile(r"^\) "),
    SYMBOL: re.compile(r"[\[(][\s+\-−–]*[\])]|[☐☑☒✓✔;]|[\[?+]$"),
    BLANK_LINE: re.compile(r"\n[^\n]*\n|\r[^\r]*\r"),
    WRAP: re.compile(r"\A ?\r?\n\Z"),
    QUESTION: re.compile(r"\?"),
    DOT: re.compile(r"\A\.\Z"),
    DASH: re.compile(r"\A ?[-–—=] +\Z"),
    PUNCTUATED: re.compile(r"\A(?! \Z)"),
}
_ENDINGS = {ending: domain for domain, listing in RULES["endings"].items() for ending in phrases(listing)}
_ENDING = re.compile(f"(?<=[a-z]{{4}})({'|'.join(_ENDINGS)})$")
_ANY_ENDING = tuple(_ENDINGS)
_NOT_CLINICAL = frozenset(map(singular, phrases(RULES["endings_except"]["words"])))


def domain_by_ending(word: str) -> str | None:
    base = singular(word)
    match = base.endswith(_ANY_ENDING) and base not in _NOT_CLINICAL and _ENDING.search(base)
    return _ENDINGS[match[1]] if match else None


@dataclass(slots=True)
class Tokens:
    """`parts` is the text cut up: gap, word, gap, ..., gap. So word n is part 2n + 1."""

    text: str
    parts: list[str]
    starts: Sequence[int]  # in characters
    ends: Sequence[int]
    alone: NDArray[np.uint64]
    among: NDArray[np.uint64]
    marks: NDArray[np.int64]
    present: int  # the marks that some word has

    def marked(self, mark: int) -> list[int]:
        places: list[int] = (self.marks & mark).nonzero()[0].tolist() if self.present & mark else []
        return places

    def words(self, first: int, last: int) -> str:
        """With one space between them."""
        return " ".join(self.parts[2 * first + 1 : 2 * last + 2 : 2])


class Lexer(dict[str, bytes]):
    """Works out each distinct word and gap once. `marked` gives further bits, each with its words in lower case."""

    def __init__(self, marked: Iterable[tuple[int, Iterable[str]]]) -> None:
        own: Mapping[int, Iterable[str]] = {
            TAKES_LETTER: LETTERED,
            AFTER_COMMA: LISTS["after_comma"],
            PASSABLE: LISTS["passable"],
            JOINING: LISTS["joining"],
            DOSE_UNIT: LISTS["dose_units"],
            QUITTING: LISTS["quitting"],
            LETTER: "as",
        }
        self._marks: dict[str, int] = {}
        for mark, words in (*own.items(), *marked):
            self._marks |= {word: self._marks.get(word, 0) | mark for word in words}

    def __missing__(self, part: str) -> bytes:
        if len(self) > _PARTS_KEPT:
            self.clear()
        row = self[part] = self._word(part) if WORD.match(part) else _gap(part)
        return row

    def _word(self, word: str) -> bytes:
        marks = self._marks.get(fold(word), 0) | STOP * is_stop(word) | SHORT * (len(word) == 1)
        marks |= LOWER * word.islower() | CAPITALISED * word[0].isupper() | DIGITS * word[0].isdigit()
        marks |= CLINICAL_ENDING * bool(len(word) > 6 and domain_by_ending(word))
        return _PACK(*numbers_of(word), marks, len(word))

    def read(self, text: str) -> Tokens:
        if "\x1b" in text:  # a terminal's colour code would join the next word. Offsets stay as they are
            text = _COLOUR.sub(lambda code: " " * len(code[0]), text)
        parts = WORD.split(text)
        rows = np.frombuffer(b"".join(map(self.__getitem__, parts)), dtype=_ROW)
        ends, words = rows["length"].cumsum().data, rows[1::2]
        marks = words["marks"] | rows["marks"][:-1:2]
        present = int(np.bitwise_or.reduce(marks))
        return Tokens(text, parts, ends[:-1:2], ends[1::2], words["alone"], words["among"], marks, present)


def _gap(gap: str) -> bytes:
    marks = sum(mark for mark, pattern in _GAP_MARKS.items() if pattern.search(gap))
    is_wrap = gap.isspace() and "\t" not in gap and marks & (NEWLINE | BLANK_LINE) == NEWLINE
    return _PACK(0, 0, marks | BREAK * (not is_wrap and not _JOINING_GAP.fullmatch(gap)), len(gap))
