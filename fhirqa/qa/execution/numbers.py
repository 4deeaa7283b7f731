"""Numbers that are written in words."""

import re
from functools import lru_cache

from fhirqa.package_data import read_toml
from fhirqa.qa.execution.wording import RULES, TIME_UNIT, TIME_UNITS, any_of, meanings, plain

NUMBER_RULES = read_toml("qa/data/numbers.toml")
_CARDINALS: dict[str, int] = {word: value for word, value in RULES["numbers"].items() if word not in ("a", "an")}
_SCALES: dict[str, int] = NUMBER_RULES["scales"]
_ORDINALS: dict[str, int] = NUMBER_RULES["ordinals"] | {
    re.sub("y$", "ie", word) + "th": value
    for word, value in _CARDINALS.items()
    if value not in NUMBER_RULES["ordinals"].values()
}
_VALUES = _CARDINALS | _ORDINALS | {"zero": 0, "oh": 0}
NUMBER_WORDS = (*_VALUES, *_SCALES, *NUMBER_RULES["idioms"], "and a half", "point")
_FROM_THE_END = meanings(NUMBER_RULES["from_the_end"])


def _words(table: dict[str, int], low: int, high: int) -> str:
    return any_of(word for word, value in table.items() if low <= value <= high) + r"\b"


_ANY_CASE = re.IGNORECASE | re.ASCII  # or "ſix" would match, and not be in the tables
_GAP = r"[\s-]+"
_ONES, _TENS = _words(_CARDINALS, 1, 9), _words(_CARDINALS, 20, 90)
_TWO_DIGITS = rf"(?:{_TENS}(?:{_GAP}{_ONES})?|{_words(_CARDINALS, 10, 19)})"
_SMALL = rf"(?:{_TWO_DIGITS}|{_ONES})"
_SCALE = rf"{any_of(_SCALES)}\b"
_DECIMALS = rf"point(?:{_GAP}(?:{_SMALL}|zero\b|oh\b))+"
# The "and" of "a hundred and forty", but not that of "between one hundred and two hundred".
_REST = rf"{_GAP}(?:and\s+(?!{_SMALL}{_GAP}{_SCALE}))?{_SMALL}"
# In order: the first that fits is taken.
_SPOKEN = (
    rf"(?P<ordinal>(?:{_TENS}{_GAP})?{_words(_ORDINALS, 1, 9)}|{_words(_ORDINALS, 10, 90)})",
    rf"(?P<scaled>(?:(?:a|{_SMALL}|\d+(?:\.\d+)?){_GAP})?{_SCALE}"
    rf"(?:{_GAP}{_SCALE}|{_GAP}and\s+{_SMALL}(?={_GAP}thousand)|{_REST})*)",
    # "one forty", "one oh five", "twenty nineteen"; but not "three ten-day courses"
    rf"(?P<paired>(?:{_ONES}|nineteen|twenty){_GAP}(?:{_TWO_DIGITS}|oh{_GAP}{_ONES})(?!-\w))",
    rf"(?P<small>{_SMALL}|zero\b)",
    r"(?<!the\s)(?=point\b)",
)
_NUMBER = rf"\b(?:{'|'.join(_SPOKEN)})(?P<decimals>[\s-]*{_DECIMALS})?"
_HALF = rf"{_GAP}and{_GAP}a{_GAP}half\b"
_IDIOM = rf"\b{any_of(NUMBER_RULES['idioms'])}\b"
_IN_DIGITS = (
    (rf"(\d+){_HALF}", r"\1.5"),
    (rf"\b(\d+)\s+({TIME_UNIT}){_HALF}", r"\1.5 \2"),
    (rf"\b(?:an?\s+)?({TIME_UNIT}){_HALF}", r"1.5 \1"),
    (rf"\b(?:a\s+)?half(?:\s+an?\s+|{_GAP}(?={TIME_UNIT}\b))", "0.5 "),
    (r"(\d\s+|\bper\s+)2nd\b", r"\1second"),
)


@lru_cache(maxsize=1024)
def with_digits(text: str) -> str:
    """With every number and ordinal in digits. The rest is left as it is."""
    text = re.sub(_IDIOM, lambda match: NUMBER_RULES["idioms"][plain(match[0])], text, flags=_ANY_CASE)
    text = re.sub(_NUMBER, _digits, text, flags=_ANY_CASE)
    for pattern, digits in _IN_DIGITS:
        text = re.sub(pattern, digits, text, flags=_ANY_CASE)
    text = re.sub(r"(?i)\b(\d+(?:\.\d+)?)k\b(?!/)", lambda match: f"{float(match[1]) * 1000:.12g}", text)
    return re.sub(r"(?i)(?<![\d.])(\d{2,3})\s+over\s+(\d{2,3})\b(?![\s-]*" + TIME_UNIT + r"\b)", r"\1/\2", text)


def _digits(match: re.Match[str]) -> str:
    whole, _, decimals = match[0].lower().partition("point")
    words = [word for word in re.findall(r"[\w.]+", whole) if word not in ("a", "and")]
    if match["ordinal"]:
        number = int(_value(words))
        ending = "th" if number in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
        return f"{number}{ending}{match['decimals'] or ''}"
    if not match[0]:
        return ""
    value = _value(words[:1]) * 100 + _value(words[1:]) if match["paired"] else _value(words)
    places = re.findall(rf"{_SMALL}|zero|oh", decimals)
    fraction = "".join(f"{_value(re.split(_GAP, place)):g}" for place in places)
    return f"{value:.12g}.{fraction}" if fraction else f"{value:.12g}"


def _value(words: list[str]) -> float:
    total = group = 0.0
    for word in words:
        if word not in _SCALES:
            group += _VALUES[word] if word in _VALUES else float(word)
        elif _SCALES[word] < 1000:
            group = (group or 1) * _SCALES[word]
        else:
            total, group = total + (group or 1) * _SCALES[word], 0
    return total + group


def whole_number(text: str) -> int | None:
    """The count in "last three", the place in "next to last", or the years in "turned fifty".

    None unless the words give one whole number: "last few", "aged 40 to 50", "6 months old".
    """
    text = with_digits(re.sub(r"(?<=[a-z])-(?=[a-z])", " ", plain(text)))
    text = re.sub(r"(\d(?:st|nd|rd|th)|(?:to|from|before)(?: the)? last) 1$", r"\1", text)  # "the second one"
    if any(TIME_UNITS.get(word, "years") != "years" for word in re.findall(r"[a-z]+", text)):
        return None
    text = re.sub(r"\b1st (?=\d)", "", text)  # "first three"
    numbers = re.findall(r"\d+(?:\.\d+|'?s\b)?", text)
    if not numbers:
        place = re.search(rf"\b{any_of(_FROM_THE_END)}\b", text)
        return int(_FROM_THE_END[place[0]]) if place else None
    if len(numbers) > 1 or not numbers[0].isdecimal():
        return None
    # These count the ones that are passed over.
    return int(numbers[0]) + bool(re.search(r"\bbut \d|\d before (?:the )?(?:last|latest|most recent)", text))
