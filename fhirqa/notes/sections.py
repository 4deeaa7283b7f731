"""Which section each word of a note is in."""

import re
from bisect import bisect_right
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from fhirqa.normalizer.text.words import fold
from fhirqa.notes.rules import ALLERGEN, HISTORICAL, OTHER_PERSON, PAST_IF_NEGATED, TAKEN, UNDER_PLAN, RuleSet
from fhirqa.notes.sentences import BULLET, LONGEST_HEADING
from fhirqa.notes.tokens import COLON, DASH, Tokens

_LINE_END = re.compile(r"\r\n?|[\n\u2028\u2029\f]")
_ITEM = re.compile(r"[-–•·] *$")
_OF_SEVERAL_PARAGRAPHS = HISTORICAL | OTHER_PERSON | PAST_IF_NEGATED | UNDER_PLAN | TAKEN
_LeadIn = Callable[[int, int], int]


class Section(NamedTuple):
    modifiers: int
    heading: str
    content: int = 0  # the first word under the heading
    is_inline: bool = False  # its content starts on the heading's line
    is_spaced: bool = False  # a blank line follows the heading, so that one need not end the section


NO_SECTION = Section(0, "")


class Sections:
    """`lead_in` gives the modifiers that a sentence ending in a colon passes to the list under it.

    It is not kept: its owner holds the sections, and a cycle would leave every note to the garbage collector.
    """

    def __init__(self, tokens: Tokens, rules: RuleSet, bounds: list[int], lead_in: _LeadIn) -> None:
        self._tokens, self._rules = tokens, rules
        self._starts, self._sections = [0], [NO_SECTION]
        self.headings: dict[int, int] = {}  # the first word after each known heading, by its own first word
        parts, signs, following = tokens.parts, iter(tokens.marked(COLON | DASH)), 0
        for start, end in pairwise(bounds):
            while following <= start:
                following = next(signs, 1 << 40)
            if following <= end or (end - start <= LONGEST_HEADING and parts[2 * end][:1] != "."):
                self._read(start, end, min(following, end), lead_in)
            elif self._sections[-1].modifiers:
                self._end_before(start, end, end)

    def at(self, word: int) -> Section:
        return self._sections[bisect_right(self._starts, word) - 1]

    def _open(self, start: int, section: Section) -> None:
        self._starts.append(start)
        self._sections.append(section)

    def _read(self, start: int, end: int, after: int, lead_in: _LeadIn) -> None:
        """A sentence whose words up to `after` may be a label."""
        parts = self._tokens.parts
        gap, label = parts[2 * after], self._tokens.words(start, after - 1) if after - start <= LONGEST_HEADING else ""
        modifiers = self._rules.sections.get(fold(label))
        if modifiers is not None and (after < end or ":" in gap or self._is_line(start, end)):
            self.headings[start] = after
            line_ends = len(_LINE_END.findall(gap))
            self._open(start, Section(modifiers, label, after, not line_ends, line_ends > 1))
        elif after == end and ":" in gap and _LINE_END.search(gap):
            self._read_lead_in(start, end, lead_in(start, end))
        elif self._sections[-1].modifiers:
            self._end_before(start, end, after)

    def _read_lead_in(self, start: int, end: int, passed: int) -> None:
        current = self._sections[-1]
        if passed:
            self._open(end, Section(passed, self._tokens.words(start, end - 1), end, is_inline=True))
        elif current.modifiers & UNDER_PLAN:  # "These procedures were done:"
            self._open(start, NO_SECTION)
        elif current.modifiers:
            self._end_before(start, end, end)

    def _is_line(self, start: int, end: int) -> bool:
        before, after = self._tokens.parts[2 * start], self._tokens.parts[2 * end]
        is_last = 2 * end + 1 == len(self._tokens.parts)
        is_alone = (not start or _LINE_END.search(before)) and (is_last or _LINE_END.search(after))
        return bool(is_alone and not _ITEM.search(before) and (start or not is_last))

    def _end_before(self, start: int, end: int, after: int) -> None:
        current, parts = self._sections[-1], self._tokens.parts
        if start <= current.content:
            return
        is_closed = current.modifiers & ALLERGEN and parts[2 * start - 1].lower() in self._rules.no_allergies
        if is_closed or (parts[2 * start] != ". " and self._is_new_part(start, end, after, current)):
            self._open(start, NO_SECTION)

    def _is_new_part(self, start: int, end: int, after: int, current: Section) -> bool:
        """Whether an unknown heading or a new paragraph starts here."""
        parts = self._tokens.parts
        gap, following = parts[2 * start], parts[2 * after]
        line_ends = len(_LINE_END.findall(gap))
        if line_ends > 1 and "#" in gap:
            return True
        if not line_ends or BULLET.search(gap) or parts[2 * start + 1].isdigit():
            return False
        label = self._tokens.words(start, after - 1) if after - start <= LONGEST_HEADING else ""
        is_shouted = label.isupper() and len(label) > 5
        if ":" in following and (is_shouted or current.is_inline or _LINE_END.search(following)):
            return True
        if current.is_spaced and current.modifiers & _OF_SEVERAL_PARAGRAPHS:
            return line_ends > 1 and is_shouted and self._is_line(start, end)
        return line_ends > 1 or (current.is_inline and "." in gap)
