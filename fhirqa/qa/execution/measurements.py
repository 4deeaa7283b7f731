"""Numbers with units in a question, and the comparisons that they stand in."""

import re
from dataclasses import dataclass
from functools import lru_cache

from fhirqa.errors import UsageError
from fhirqa.package_data import phrases
from fhirqa.qa.execution.numbers import NUMBER_RULES, with_digits
from fhirqa.qa.execution.wording import ONE_TIME_UNIT, RULES, TIME_UNIT, TIME_UNITS, any_of, meanings, plain
from fhirqa.records.model.quantity import UNIT_SPELLINGS, Quantity

_LEADING = meanings(RULES["comparisons"])
_TRAILING = meanings(RULES["trailing_comparisons"])

_NUMBER = r"[-−]?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?|[-−]?\.\d+"
_UNIT = rf"(?:°\s*)?{any_of(UNIT_SPELLINGS)}(?:\s*(?:/|per\s)\s*{any_of(UNIT_SPELLINGS)})*(?![\w/])|°|degrees?\b"
_MEASURE = rf"(?:{_NUMBER})(?:\s*/\s*\d+)?(?:\s*(?:{_UNIT})|(?![\w%]|[.,/:-]\d))"
_PARTS = re.compile(rf"({_NUMBER})(?:\s*/\s*(\d+))?\s*(.*)")
_COMPARED = re.compile(rf"((?:(?<!\w)|(?=[<>≥≤])){any_of(_LEADING)})\s*({_MEASURE})", re.IGNORECASE)
_COMPARED_AFTER = rf"(?i)(?:\bof )?(?<![\w./-]){_MEASURE} ({any_of(_TRAILING)})\b"

_WORDS = {name: phrases(listing) for name, listing in NUMBER_RULES["words"].items()}
_LENGTH_UNITS = TIME_UNITS | dict.fromkeys(_WORDS["nights"], "days")
_ROLE_OF = {"greater_than": "above", "less_than": "below"}
_ROLES_BEFORE, _ROLES_AFTER = (
    {phrase: _ROLE_OF.get(name, name) for phrase, name in common.items()} | meanings(NUMBER_RULES[side])
    for common, side in ((_LEADING, "leading"), (_TRAILING, "trailing"))
)
# Left to `re` to compile, as most questions have no limit.
_ANY_UNIT = rf"(?:{_UNIT}|{any_of([*_LENGTH_UNITS, *_WORDS['counts'], *_WORDS['points']])}(?![\w/]))"
_FIGURE = rf"(?:{_NUMBER})(?:/\d+)?"
_LIMIT = (
    rf"(?P<before>\D*?)(?P<low>{_FIGURE})[ -]?(?P<low_unit>{_ANY_UNIT})?"
    rf"(?: ?(?P<joint>and|to|through|[-–]) ?(?P<high>{_FIGURE})[ -]?(?P<high_unit>{_ANY_UNIT})?)?(?P<after>\D*)"
)


@dataclass(frozen=True, slots=True)
class Limit:
    measures: tuple[str, ...]  # two for a range, none for "higher than"; as parse_measure or length_of reads them
    is_length: bool = False
    is_count: bool = False
    role: str = ""  # above, below, at_least, at_most, range or equal, where the words themselves say


def find_limits(text: str) -> list[tuple[int, int, str]]:
    """Where the text compares with a number, and by which role."""
    leading = (one for one in _COMPARED.finditer(text) if plain(one[1]) in _LEADING)
    is_worth_compiling = any(phrase in text.lower() for phrase in _TRAILING)
    trailing = (
        [one for one in re.finditer(_COMPARED_AFTER, text) if plain(one[1]) in _TRAILING] if is_worth_compiling else []
    )
    return [
        *((*one.span(), _ROLES_BEFORE[plain(one[1])]) for one in leading),
        *((*one.span(), _ROLES_AFTER[plain(one[1])]) for one in trailing),
    ]


def parse_measure(text: str) -> tuple[Quantity, ...]:
    """One quantity, or two for a blood pressure such as "140/90"."""
    match = _PARTS.fullmatch(text.strip())
    if not match:
        raise UsageError(f"cannot read the measurement {text!r}; write one such as '9 mg/dL'")
    unit = re.sub(r"\s*(/|\bper\b)\s*", "/", match[3]) if match[3].lower() not in UNIT_SPELLINGS else match[3]
    unit = "" if unit.lower() in ("°", "degree", "degrees") else unit.replace("° ", "°")
    numbers = (number.replace(",", "").replace("−", "-") for number in match.groups()[:2] if number)
    return tuple(Quantity(float(number), unit) for number in numbers)


def read_unit(text: str) -> str | None:
    """The unit that "how many hrs" or "(mg/dL)" asks for: a plural unit of time, or one that Quantity knows."""
    words = re.sub(r"[()?,:]|\.$", " ", text).split()
    while words and words[0].lower() in _WORDS["asking"]:
        del words[0]
    unit = " ".join(words)
    if unit.lower() == "day":  # "what day" asks for a date
        return None
    if length := _LENGTH_UNITS.get(unit.lower()):
        return length
    return re.sub(r"(?i)\s+per\s+", "/", unit) if re.fullmatch(_UNIT, unit, re.IGNORECASE) else None


@lru_cache(maxsize=1024)
def read_limit(text: str) -> Limit | None:
    """Of "over 8", "at least twice", "in the first 48h" and the like. None unless every word is understood."""
    written = _with_a_number(text)
    match = re.fullmatch(_LIMIT, written, re.IGNORECASE)
    if not match:
        role = _stated_role(written, _ROLES_BEFORE)
        return Limit((), role=role) if role else None
    units, after = _units_and_rest(match)
    is_length = units[0].lower() in _LENGTH_UNITS
    if is_length != (units[1].lower() in _LENGTH_UNITS) or (role := _role_around(match, after, is_length)) is None:
        return None
    figures = [figure.replace(",", "") for figure in (match["low"], match["high"]) if figure]
    if any(re.fullmatch(r"\d\d?/\d", one) or (is_length and re.search("[-−/]", one)) for one in figures):
        return None  # a fraction is no blood pressure
    if match["high"] and _shares_thousands(text, match):
        return None
    measures = tuple(f"{figure} {_plain_unit(unit)}".strip() for figure, unit in zip(figures, units, strict=False))
    return Limit(measures, is_length, units[0].lower() in _WORDS["counts"], role)


def _units_and_rest(limit: re.Match[str]) -> tuple[tuple[str, str], str]:
    """The unit of each end, and the other words after the number."""
    low, high = limit["low_unit"] or "", limit["high_unit"] or ""
    # The unit may follow the comparison: "three or more times".
    if not (low or high) and (late := re.fullmatch(rf"(.+) ({_ANY_UNIT})", limit["after"], re.IGNORECASE)):
        return (late[2], late[2]), plain(late[1])
    return (low or high, high or low), plain(limit["after"])


def _role_around(limit: re.Match[str], after: str, is_length: bool) -> str | None:
    """The role that the words on both sides state, '' if they state none, and None if they are unknown or at odds."""
    before = plain(limit["before"])
    if is_length:
        # "Over the first day" says when, not how long.
        before = re.sub(r"\bover (?=the\b|1st\b|first\b)", "", before)
        before = re.sub(rf"(?<!\w){any_of([*_WORDS['ends'], *_WORDS['either_side']])}(?!\w)", "", before)
    if limit["high"]:
        before, opened = re.subn(r"\b(?:between|btwn|btw|b/w)\b", "", before)
        if limit["joint"].lower() == "and" and not opened:
            return None
    stated = [_stated_role(before, _ROLES_BEFORE), _stated_role(after, _ROLES_AFTER), "range" if limit["high"] else ""]
    roles = {role for role in stated if role}
    return None if None in stated or len(roles) > 1 else next(iter(roles), "")


def _with_a_number(text: str) -> str:
    """In digits, and with the number that "a year" or "the first hour" leaves unsaid."""
    text = " ".join(with_digits(text).replace("’", "'").split())
    text = re.sub(r"(?i)\b1st\b", "first", text)
    text = re.sub(r"(?i)\bsub-", "sub ", text)
    text = re.sub(r"(?i)\bx ?(\d+)$", r"\1 times", text)
    text = re.sub(rf"(?i)\bx(?=\d+ ?{TIME_UNIT}\b)", "", text)
    text = re.sub(r"(?i)\b((?:first|last) (?:24|48|72))$", r"\1 hours", text)
    if re.search(r"\d", text):
        return text
    text = re.sub(rf"(?i)\ban? (?:full |whole )?(?={_ANY_UNIT})", "1 ", text, count=1)
    return re.sub(rf"(?i)(?<!1 )\b(?={ONE_TIME_UNIT}$)", "1 ", text)


def _stated_role(text: str, roles: dict[str, str]) -> str | None:
    """The role that these words state, '' if they state none, and None if one of them is not known."""
    known = any_of([*roles, *_WORDS["denials"], *_WORDS["fillers"]])
    found = re.findall(rf"{known}(?:(?<!\w)|(?!\w))|\S+", plain(text))
    said = [phrase for phrase in found if phrase not in _WORDS["fillers"]]
    match said:
        case []:
            return ""
        case [phrase]:
            return roles.get(phrase)
        case [denial, phrase] if denial in _WORDS["denials"]:
            denied: str | None = NUMBER_RULES["denied"].get(roles.get(phrase))
            return denied
    return None


def _shares_thousands(text: str, match: re.Match[str]) -> bool:
    """Whether the low end may be in thousands too, as in "fifty to one hundred thousand"."""
    low, high = (parse_measure(match[end])[0].value for end in ("low", "high"))
    return bool(re.search(r"(?i)thousand|\dk\b", text)) and 0 < low * 1000 <= high


def _plain_unit(unit: str) -> str:
    if unit.lower() in (*_WORDS["counts"], *_WORDS["points"]):
        return ""
    return _LENGTH_UNITS.get(unit.lower(), unit)
