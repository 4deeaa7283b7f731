"""Finds time expressions in running text: the stretches of time words that the rules can read."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import groupby

from fhirqa.package_data import phrases
from fhirqa.qa.execution.numbers import NUMBER_WORDS
from fhirqa.qa.execution.time_points import POINT_RULES, Standing
from fhirqa.qa.execution.time_windows import WINDOW_PATTERNS, window_of
from fhirqa.qa.execution.time_words import LENGTH, MONTH, REWRITES, TIMES, WEEKDAYS, YEAR, respelled
from fhirqa.qa.execution.wording import RULES, TIME_UNIT, any_of

_MOST_WORDS = 20
_FINDING = {name: phrases(listing) for name, listing in TIMES["finding"].items()}
_WORD = re.compile(r"@|['’](?=\d\d\b)|\w+")
_STARTS, _ENDS = re.compile(r"(?<![\w/.-])"), re.compile(r"(?![\w/]|[-.:]\d)")
_CLOSES = rf"\s*(?:$|[?.,;:!)]|{any_of(_FINDING['closers'])}\b)"
# A span, and what follows it, that show it to be something else.
_VETOES = (
    (rf".*{YEAR}", rf"\s*{any_of(_FINDING['dose_units'])}\b"),
    (rf"(?:within|during|in) {LENGTH}", r"\s+(?:of|ago|back|after|before)"),
    (r".* on", r"\s+\w"),
    (r"(?:.* )?1 (?:may|mar|dec)", r"(?<=one ...)"),
)


def find_timeframes(text: str) -> list[tuple[int, int]]:
    """The spans of the time expressions, without overlaps; the longest wins."""
    return list(_timeframes(text))


@lru_cache(maxsize=256)
def _timeframes(text: str) -> list[tuple[int, int]]:
    chosen: list[tuple[int, int]] = []
    for start, end in sorted(_candidates(text), key=lambda span: span[0] - span[1]):
        if all(end <= first or start >= last for first, last in chosen) and _is_a_time(text, start, end):
            chosen.append((start, end))
    return sorted(chosen)


def _candidates(text: str) -> Iterator[tuple[int, int]]:
    known, telling = _vocabulary()

    def letters(word: re.Match[str]) -> list[str]:
        return re.findall(r"[^\W\d]+", word[0].lower())

    for is_known, group in groupby(_WORD.finditer(text), key=lambda word: known.issuperset(letters(word))):
        run = list(group) if is_known else []
        tells = [not word[0].isalpha() or word[0].lower() in telling for word in run]
        for first, word in enumerate(run):
            for last in range(first, min(len(run), first + _MOST_WORDS)) if _STARTS.match(text, word.start()) else ():
                # The "'s" of "yesterday's" is left out.
                is_possessive = re.fullmatch(r"[a-zA-Z]['’]s", text[run[last].start() - 2 : run[last].end()])
                if any(tells[first : last + 1]) and _ENDS.match(text, run[last].end()) and not is_possessive:
                    yield word.start(), run[last].end()


def _is_a_time(text: str, start: int, end: int) -> bool:
    spelled = respelled(text[start:end])
    window = window_of(spelled)
    if not window or window.standing == Standing.MARKED:
        return False
    if window.standing == Standing.CLOSING and not re.compile(_CLOSES, re.IGNORECASE).match(text, end):
        return False
    return not any(
        re.fullmatch(span, spelled) and re.compile(after, re.IGNORECASE).match(text, end) for span, after in _VETOES
    )


@cache
def _vocabulary() -> tuple[set[str], set[str]]:
    """Every word that the rules have, and those of which a time without digits has at least one."""

    def words(*sources: str) -> set[str]:
        return set(re.findall("[a-z]+", re.sub(r"\\[a-z]|\?P<\w+>", " ", " ".join(sources))))

    spellings = TIMES["spellings"]
    patterns = (*(rule.pattern for rule in POINT_RULES), *WINDOW_PATTERNS, *(pattern for pattern, _ in REWRITES))
    known = words(*patterns, *spellings, *spellings.values(), *NUMBER_WORDS) - set(_FINDING["never"])
    named = words(TIME_UNIT, MONTH, *WEEKDAYS, *RULES["day_parts"], *spellings.values(), *_FINDING["telling"])
    return known, named - set(_FINDING["untelling"])
