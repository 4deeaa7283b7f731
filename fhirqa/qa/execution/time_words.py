"""The words of time expressions, and the one spelling of them that the rules read."""

import re
from functools import lru_cache

from fhirqa.package_data import phrases, read_toml
from fhirqa.qa.execution.numbers import with_digits
from fhirqa.qa.execution.wording import ONE_TIME_UNIT, TIME_UNIT, TIME_UNITS, any_of, meanings, plain

TIMES = read_toml("qa/data/times.toml")
WORDS = {name: any_of(phrases(listing)) for name, listing in TIMES["words"].items()}
MONTHS, WEEKDAYS = phrases(TIMES["months"]), phrases(TIMES["weekdays"])
MONTH = any_of([*MONTHS, *(month[:3] for month in MONTHS), "sept"])
YEAR = r"(?:19|2[0-2])\d\d"
LENGTH = rf"\d+(?:\.\d+)?[ -]?{TIME_UNIT}"

_SPELLINGS = meanings(TIMES["spellings"])
_SPELLING = rf"(?<![\w/]){any_of(_SPELLINGS)}(?![\w/])"
_NTH, _TO = r"(\d\d?(?:st|nd|rd|th)?)", "(-| to | through | and )"
REWRITES = (
    (r"(?<=[a-z])'s$|,? \(?inclusive\)?$", ""),
    (r"\b(a|p)\.m\b\.?", r"\1m"),
    (rf"\b({MONTH})\.", r"\1"),
    (r"\b(0\d[0-5]\d) ?(?:h|hrs|hours)\b", r"\1"),
    (rf"\b(?:an|a)[ -](?={TIME_UNIT}\b)", "1 "),
    (r"^(?:in |for )?(?:the )?(year|month)[ -]to[ -]date$", r"this \1"),
    (r"^x ?(?=\d)", "past "),
    (r"\bthis time last (year|month|week)\b", r"1 \1 ago"),
    (r"\b(?:the last|past) quarter$", "past 3 months"),
    (r"(?<=\w) ?– ?(?=\w)| - ", "-"),
    # "March 3-5" and "3-5 March"
    (rf"\b({MONTH}) {_NTH}{_TO}{_NTH}(?=$|,? {YEAR})", r"\1 \2\3\1 \4"),
    (rf"(^|from |between ){_NTH}{_TO}{_NTH} ({MONTH})\b", r"\1\2 \5\3\4 \5"),
)


@lru_cache(maxsize=4096)
def respelled(expression: str) -> str:
    """In lower case and digits, with shorthand written out."""
    text = with_digits(plain(expression.replace("@", " @ ")))
    text = re.sub(_SPELLING, lambda match: _SPELLINGS[match[0]], text)
    text = re.sub(rf"(?<=this |last )({ONE_TIME_UNIT})\b", lambda match: TIME_UNITS[match[1]].removesuffix("s"), text)
    for pattern, replacement in REWRITES:
        text = re.sub(pattern, replacement, text)
    return text
