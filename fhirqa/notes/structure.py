"""Where a note's sentences start, and which sections they are in."""

import re
from bisect import bisect_right
from collections.abc import Callable

from fhirqa.normalizer.text.words import fold
from fhirqa.notes.rules import ALLERGEN, RuleSet
from fhirqa.notes.tokens import CLOSING, COLON, FULL_STOP, NEWLINE, WIDE, Tokens

_WRAPPED_FROM = 50  # a shorter line was ended on purpose
_LONGEST_HEADING = 7
_LINE_END = re.compile(r"\r\n?|[\n\u2028\u2029\f]")
_BULLET = re.compile(r"[\n\r][^\S\n]*[-–*•·>☐☑☒\[#]")


def sentence_starts(tokens: Tokens, rules: RuleSet) -> list[int]:
    """Word 0 comes first. A line break ends a sentence unless the line was only wrapped."""
    parts, starts, line_start = tokens.parts, [0], 0
    places = (tokens.marks & (NEWLINE | FULL_STOP)).nonzero()[0]
    for at, marks, offset in zip(
        places.tolist(), tokens.marks[places].tolist(), tokens.starts[places].tolist(), strict=True
    ):
        if not at:
            continue
        before, gap, word = parts[2 * at - 1 : 2 * at + 2]
        if marks & FULL_STOP:
            is_doubtful = len(before) == 1 or "?" in gap or before.lower() in rules.abbreviations
            is_start = not (is_doubtful and _goes_on(parts, at, rules)) or gap.count("\n") > 1
        elif marks & COLON and word.lower() in rules.answers and parts[2 * at + 2] != " ":
            is_start = False
        elif gap != "\n" and (marks & COLON or gap.count("\n") > 1 or gap.count("\r") > 1 or _BULLET.search(gap)):
            is_start = True
        else:
            following = parts[2 * at + 2]
            if following.startswith(":") or (word.isdigit() and following.startswith((". ", ") "))):
                is_start = True
            elif gap[0] == "," or (before.lower() in rules.continuing and not _is_answer(parts, at - 1)):
                is_start = False
            else:
                is_start = (
                    offset - line_start < _WRAPPED_FROM
                    or word.istitle()
                    or (word.isupper() and not before.isupper() and len(word) > 5)
                )
        if marks & NEWLINE:
            line_start = offset
        if is_start:
            starts.append(at)
    # A list that has lost its line breaks: "1) gout  2) anemia".
    items = [at - 1 for at in tokens.marked(CLOSING) if at and parts[2 * at - 1].isdigit()]
    return sorted({*starts, *(at for at in items if tokens.marks[at] & WIDE)}) if items else starts


def _is_answer(parts: list[str], at: int) -> bool:
    return parts[2 * at] != " " and any(sign in parts[2 * at] for sign in ":?=-–\t")


def _goes_on(parts: list[str], at: int, rules: RuleSet) -> bool:
    """After "Dr." or "E.", and from a form's question to its answer."""
    before, gap, word = parts[2 * at - 1 : 2 * at + 2]
    if "?" in gap:
        return "\n" not in gap and (2 * at + 3 == len(parts) or parts[2 * at + 2] != " ")
    if len(before) == 1 and before.isalpha():
        return word.islower() and gap == ". " and (before.isupper() or parts[2 * at - 2] == ".")
    return len(before) > 1 and gap[0] == "."


def _ends_list(parts: list[str], start: int, is_inline: bool) -> bool:
    """A line or a sentence after "Allergies: none" names no allergen."""
    return parts[2 * start - 1].lower() in ("nkda", "none", "nka", "allergies", "known", "geen")


class Sections:
    """`lead_in` gives the modifiers that a sentence ending in a colon passes to the list under it."""

    def __init__(self, tokens: Tokens, rules: RuleSet, starts: list[int], lead_in: Callable[[int], int]) -> None:
        self._starts, self._modifiers = [0], [(0, "")]
        self.headings: dict[int, int] = {}  # the first word after each known heading, by its own first word
        parts, count, colons = tokens.parts, len(tokens.marks), [*tokens.marked(COLON), 1 << 40]
        current, is_inline, content = 0, False, 0
        for start, end in zip(starts, [*starts[1:], count], strict=True):
            colon = colons[bisect_right(colons, start)]
            if not current and colon > end and (end - start > _LONGEST_HEADING or "\n" not in parts[2 * end]):
                continue
            gap = parts[2 * start]
            starts_line = not start or _LINE_END.search(gap) is not None
            after = min(colon, end)
            ends_line = _LINE_END.search(parts[2 * after]) is not None
            is_label = colon <= end or (starts_line and ends_line)
            label = " ".join(parts[2 * start + 1 : 2 * after : 2]) if is_label else ""
            modifiers = rules.sections.get(fold(label)) if label else None
            if modifiers is not None:
                self.headings[start] = after
            elif colon == end and ends_line and (passed := lead_in(end)):
                modifiers, start, ends_line = passed, end, False
            elif current and start > content and starts_line:
                is_item = _BULLET.search(gap) or parts[2 * start + 1].isdigit()
                is_other_heading = colon <= end and (ends_line or is_inline or (label.isupper() and len(label) > 5))
                is_new_paragraph = len(_LINE_END.findall(gap)) > 1 or (is_inline and "." in gap)
                if not is_item and (is_other_heading or is_new_paragraph):
                    modifiers = 0
            if modifiers is None and current == ALLERGEN and start > content and _ends_list(parts, start, is_inline):
                modifiers = 0
            if modifiers is not None:
                current, is_inline, content = modifiers, not ends_line, after
                self._starts.append(start)
                self._modifiers.append((modifiers, label))

    def at(self, word: int) -> tuple[int, str]:
        """The modifiers, and the heading that gives them."""
        return self._modifiers[bisect_right(self._starts, word) - 1]
