"""Where a note's sentences start."""

import re
from bisect import bisect_right

from fhirqa.normalizer.text.words import fold
from fhirqa.notes.rules import RuleSet
from fhirqa.notes.tokens import (
    BLANK_LINE,
    CAPITALISED,
    CLOSING,
    COLON,
    DOT,
    FULL_STOP,
    LOWER,
    NEWLINE,
    QUESTION,
    QUITTING,
    SHORT,
    WIDE,
    WRAP,
    Tokens,
)

LONGEST_HEADING = 7  # in words
BULLET = re.compile(r"[\n\r][^\S\n]*[-–*•·>☐☑☒\[#]")

_WRAPPED_FROM = 50  # a shorter line was ended on purpose
_SHORT_LABEL = 3  # "Right Knee Exam:" is one label


def sentence_starts(tokens: Tokens, rules: RuleSet) -> list[int]:
    """Word 0 comes first. A line break ends a sentence unless the line was only wrapped."""
    marks, starts, line_start = tokens.marks, [0], 0
    places = (marks[1:] & (NEWLINE | FULL_STOP | DOT)).nonzero()[0]
    for at, own, before in zip((places + 1).tolist(), marks[1:][places].tolist(), marks[places].tolist(), strict=True):
        if own & FULL_STOP:
            is_start = own & BLANK_LINE or not (
                (before & SHORT or own & QUESTION) and _goes_on(tokens.parts, at, rules)
            )
        elif own & DOT:
            is_start = own & CAPITALISED and before & (LOWER | SHORT) == LOWER  # "pain.No fever"
        elif own & (WRAP | LOWER) == WRAP | LOWER and tokens.starts[at] - line_start >= _WRAPPED_FROM:
            is_start = tokens.parts[2 * at + 2][:1] == ":"
        else:
            is_start = _starts_line(tokens.parts, at, own, tokens.starts[at] - line_start, rules)
        if own & NEWLINE:
            line_start = tokens.starts[at]
        if is_start:
            starts.append(at)
    inner = _run_on_items(tokens) + _run_on_headings(tokens, starts, rules)
    starts = sorted({*starts, *inner}) if inner else starts
    if rules.afterthought and tokens.present & QUITTING:
        return [at for at in starts if not (at and rules.afterthought.match(tokens.text, tokens.starts[at]))]
    return starts


def _starts_line(parts: list[str], at: int, marks: int, line_length: int, rules: RuleSet) -> bool:
    """Whether a sentence starts at a word that follows a line break and no full stop."""
    before, gap, word, following = parts[2 * at - 1 : 2 * at + 3]
    if marks & COLON:
        return word.lower() not in rules.answers or following == " "
    if marks & BLANK_LINE or BULLET.search(gap):
        return True
    if following.startswith(":") or (word.isdigit() and following.startswith((". ", ") "))):
        return True
    if gap[0] == "," or (before.lower() in rules.continuing and not _is_answer(parts, at - 1)):
        return False
    return line_length < _WRAPPED_FROM or word.istitle() or (word.isupper() and not before.isupper() and len(word) > 5)


def _is_answer(parts: list[str], at: int) -> bool:
    return parts[2 * at] != " " and any(sign in parts[2 * at] for sign in ":?=-–\t")


def _goes_on(parts: list[str], at: int, rules: RuleSet) -> bool:
    """After "Dr." or "E.", and from a form's question to its answer."""
    before, gap, word = parts[2 * at - 1 : 2 * at + 2]
    if "?" in gap:
        return "\n" not in gap and (2 * at + 3 == len(parts) or parts[2 * at + 2] != " ")
    if len(before) == 1 and before.isalpha():
        return word.islower() and gap == ". " and (before.isupper() or parts[2 * at - 2] == ".")
    return before.lower() in rules.abbreviations and gap[0] == "."


def _run_on_items(tokens: Tokens) -> list[int]:
    """Of a list that has lost its line breaks: "1) gout  2) anemia"."""
    numbers = (at - 1 for at in tokens.marked(CLOSING) if at and tokens.parts[2 * at - 1].isdigit())
    return [at for at in numbers if tokens.marks[at] & WIDE]


def _run_on_headings(tokens: Tokens, starts: list[int], rules: RuleSet) -> list[int]:
    """The second heading of "Allergies: sulfa Medications: none"."""
    found, previous = [], 0
    for colon in tokens.marked(COLON):
        start = starts[bisect_right(starts, colon - 1) - 1]
        if previous > start or colon - start > _SHORT_LABEL:
            firsts = range(max(colon - LONGEST_HEADING, start, previous), colon)
            capitals = (at for at in firsts if tokens.parts[2 * at + 1][0].isupper())
            found += [at for at in capitals if fold(tokens.words(at, colon - 1)) in rules.sections][:1]
        previous = colon
    return found
