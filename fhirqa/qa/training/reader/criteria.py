"""Varies the parts of questions about populations, also with what has been asked of one patient."""

import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fhirqa.package_data import phrases, read_toml
from fhirqa.qa.parsing.roles import ASIDE, NAMES, OUTSIDE, PEOPLE, STAYS, YES_OR_NO
from fhirqa.qa.training.reader.marked import MarkedQuestion, Piece

_RULES = read_toml("qa/data/generator.toml")
_VERBS: dict[str, str] = _RULES["as_a_criterion"]
_OPENING = re.compile(rf"(?i)({'|'.join(_VERBS)}) (?:she|he|pt|(?:the |this )?patient(?: \d+)?) ")
_PRONOUNS = {"her": "their", "his": "their", "she": "they", "he": "they", "him": "them"}
_PATIENTS = re.compile(r"(?<=[a-z] )(?<!the )(?<!our )(?<!of )(?<!my )(?<!all )patients\b(?!['’])")
_NOUNS = phrases(_RULES["lists"]["plural_persons"])
_DEFAULTS = [" ".join(one.split()) for one in _RULES["lists"]["restated_defaults"].split(";")]
_BEFORE_A_DEFAULT = ("patients ", "people ", "one ", "men ", "Who ")
_CLOSING = Piece("", part=OUTSIDE)
_Part = tuple[Piece, ...]  # with its opening and its closing


class Criteria:
    def __init__(self, questions: Sequence[MarkedQuestion], chance: random.Random) -> None:
        self._random = chance
        self._of_one = [part for one in questions if (part := _as_a_criterion(one))]
        self._by_place: dict[tuple[str, ...], list[_Part]] = defaultdict(list)
        for question in questions:
            for start, end in _parts_in(question.pieces):
                self._by_place[_place(question.pieces, start, end)].append(question.pieces[start:end])

    def _happens(self, change: str) -> bool:
        return bool(self._random.random() < _RULES["chances"][change])

    def varied(self, pieces: Sequence[Piece]) -> list[Piece]:
        found = list(pieces)
        for start, end in reversed(list(_parts_in(pieces))):
            found[start:end] = self._instead_of(pieces[start:end], _place(pieces, start, end))
        return self._with_a_default(found) if self._happens("restated_default") else found

    def _with_a_default(self, pieces: list[Piece]) -> list[Piece]:
        """After a part, or before one that follows the word for the patients."""
        if any(one.role in ("alive", "death") for one in pieces) or not (parts := list(_parts_in(pieces))):
            return pieces
        before = [start for start, _ in parts if start and pieces[start - 1].text.endswith(_BEFORE_A_DEFAULT)]
        at = self._random.choice([*before, parts[-1][1]])
        opening, closing = self._random.choice(
            (("(", ") "), (", ", ", "), ("- ", " - ")) if at in before else ((" (", ")"), (", ", ""))
        )
        return [
            *pieces[:at],
            Piece(opening),
            Piece(self._random.choice(_DEFAULTS), ASIDE),
            Piece(closing),
            *pieces[at:],
        ]

    def _instead_of(self, part: Sequence[Piece], place: tuple[str, ...]) -> list[Piece]:
        choose, is_tested = self._random.choice, "%" in (part[0].part or "")
        is_a_predicate = place[0] == "criterion" and place[1] in ("have", "are", "were", "had")
        if is_a_predicate and self._happens("criterion_of_one"):
            part = choose(self._of_one)
        elif self._happens("other_part") and any(one.role in NAMES.keys() | STAYS for one in part):
            part = choose(self._by_place[place] or [part])
        if is_a_predicate and self._happens("more_criteria"):
            part = (*part, Piece(choose((" and ", ", and ", " but ", " and also "))), *choose(self._of_one))
        return [replace(one, part=one.part.rstrip("%") + "%" * is_tested) if one.part else one for one in part]

    def reworded(self, text: str) -> str:
        return _PATIENTS.sub(self._random.choice(_NOUNS), text) if self._happens("other_noun") else text


def _parts_in(pieces: Sequence[Piece]) -> Iterator[tuple[int, int]]:
    edges = [at for at, one in enumerate(pieces) if one.part is not None]
    return ((start, end + 1) for start, end in zip(edges[::2], edges[1::2], strict=True))


def _place(pieces: Sequence[Piece], start: int, end: int) -> tuple[str, ...]:
    """Parts with the same place fit the same sentences: they are of one sort, and open with the same word or role."""
    part, first = (pieces[start].part or "").rstrip("%"), pieces[start + 1]
    opening = first.role if first.role else "".join(first.text.lower().split()[:1])
    return ("criterion" if part in YES_OR_NO else part), opening


def _as_a_criterion(question: MarkedQuestion) -> _Part | None:
    """ "Has she had a stroke?" gives "have had a stroke"."""
    first, *others = question.pieces
    is_plain = all(one.role not in (ASIDE, *PEOPLE) for one in others) and not re.search(r"[?.!] ", question.text)
    if question.sort not in YES_OR_NO or not is_plain or not (opening := _OPENING.match(first.text)) or not others:
        return None
    first = Piece(f"{_VERBS[opening[1].lower()]} {first.text[opening.end() :]}".lstrip())
    last = others.pop() if not others[-1].role else Piece("")
    pieces = (first, *others, Piece(last.text.rstrip("?.! ")))
    own = (
        one if one.role else Piece(re.sub(r"\w+", lambda word: _PRONOUNS.get(word[0], word[0]), one.text))
        for one in pieces
    )
    return Piece("", part=question.sort.value), *(one for one in own if one.text), _CLOSING
