"""Rules for the phrases of hospital questions: stays, routes, ordinals, periods, units and the patient's number."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from fhirqa.grammar.tree import Call, Form, Lambda, Name, Text
from fhirqa.package_data import phrases
from fhirqa.qa.operators.scopes import ROUTES
from fhirqa.qa.timeframes import RULES, TIME_UNIT, any_of
from fhirqa.records.quantity import UNIT_SPELLINGS

X, Y = Name("x"), Name("y")


@dataclass(frozen=True, slots=True)
class Tag:
    """`operator` goes into the form's shape. `condition` only narrows its set."""

    role: str
    start: int
    end: int
    operator: str = ""
    arguments: tuple[str, ...] = ()
    condition: Call | None = None


def _meanings(table: str) -> dict[str, str]:
    return {phrase: meaning for meaning, listing in RULES[table].items() for phrase in phrases(listing)}


_STAYS, _POSITIONS, _PERIODS = map(_meanings, ("stays", "positions", "periods"))
_PATIENT = r"(?:patient|pt|subject)(?:\s+(?:id|number|no\.?|mrn))?\s*[#:]?\s*(?P<id>(?=[\w-]*\d)[a-z\d][\w-]{2,})"
_OWNER_ALONE = r"(?:(?:the|their|her|his|my|this|that)\s+)?"
_OWNER = rf"{_OWNER_ALONE}(?:(?:{_PATIENT}|patient)['’]s\s+)?"
_COUNT = rf"\d\d?|{any_of(word for word, number in RULES['numbers'].items() if number > 1)}"
_ROUTE_NAME = r"(?!(?:what|which|the|an?)\b)[\w/-]+(?: [\w/-]+)?"
_ICU = re.compile(r"(?i)\bicu\b|intensive care")  # "her last stay" is then a stay there
_ORDINALS = [phrase for phrase, meaning in _POSITIONS.items() if meaning[-1].isdigit()]
_PATTERNS = {
    "stay": rf"(?:(?:(?:in|on|during|throughout|within|over|across|from|at|of)\s+){_OWNER}|(?<=,\s)|(?=this\s))"
    rf"(?P<position>{any_of(_POSITIONS)})\s+(?P<stay>{any_of(_STAYS)})(?!\s+(?:date|time|type|source))",
    "time in hospital": rf"the\s+(?P<position>{any_of(_POSITIONS)})\s+time\s+(?:i|s?he|they)\s+w(?:as|ere)\s+"
    r"(?:in\s+(?:the\s+)?(?:hospital|(?P<icu>icu))|hospitali[sz]ed)|this\s+time(?:\s+a?round)?(?!\s+last)",
    "since admission": r"since\s+(?:admission|(?:i|s?he|they)\s+w(?:as|ere)\s+admitted(?:\s+this\s+time)?)"
    r"(?=\s*[?.,]|$)",
    "route": r"(?:via|through|by|using|with|in|for)\s+(?:(?:the|an?)\s+)?"
    rf"(?:(?P<named>{_ROUTE_NAME})\s+(?:route|method|means)|route\s+(?:of\s+)?(?P<after>[\w/-]+))"
    rf"(?:\s+of\s+administration)?|(?:via|by)\s+(?:the\s+)?(?P<known>{any_of(ROUTES)}(?:/\w+)?)"
    rf"|(?P<adverb>{any_of(one for one in ROUTES if one.endswith('ly'))})",
    "ordinal": rf"(?P<position>{any_of(_ORDINALS)})(?![\s-]+(?:degree|trimester|toe|finger|rib|hand|line))",
    "several": rf"(?:between\s+{_OWNER_ALONE})?(?P<end>last|latest|most recent|first|earliest)"
    rf"\s+(?P<n>{_COUNT})(?![\s-]*{TIME_UNIT}\b|[./]\d|-)"
    rf"|(?P<m>{_COUNT})\s+(?:latest|most recent)",
    "period": rf"(?P<period>{any_of(_PERIODS)})",
    "unit": rf"in\s+(?!{TIME_UNIT}\b)(?P<unit>{any_of(UNIT_SPELLINGS)}(?:/{any_of(UNIT_SPELLINGS)})?)"
    r"(?=\s*(?:[?.,]|$))",
    "person": _PATIENT,
}
_COMPILED = {
    role: re.compile(rf"(?<![\w/-])(?:{pattern})(?![\w/])", re.IGNORECASE) for role, pattern in _PATTERNS.items()
}


def named_patient(question: str) -> str | None:
    """The id in "patient 10014729"."""
    match = _COMPILED["person"].search(question)
    return match["id"] if match else None


def _plain(phrase: str) -> str:
    return " ".join(phrase.lower().split())


def _stay(position: str, kind: str) -> Form:
    name, _, number = position.partition(" ")
    state = {"current": "is_current", "previous": "is_healed"}.get(name)
    conditions = (Call("in_class", (Y, Name(kind))), *([Call(state, (Y,))] if state else []))
    return Call("latest" if state else name, (Lambda(Y.text, conditions), *[Name(number)] * bool(number)))


def find_clauses(question: str) -> Iterator[Tag]:
    """They may overlap."""
    for role, pattern in _COMPILED.items():
        for match in pattern.finditer(question):
            found = {key: _plain(text) for key, text in match.groupdict().items() if text}
            operator, arguments, condition = "", list[str](), None
            match role:
                case "stay" if found["stay"] == "stay" and _ICU.search(question):
                    continue
                case "stay":
                    condition = Call("during", (X, _stay(_POSITIONS[found["position"]], _STAYS[found["stay"]])))
                case "time in hospital":
                    stay = _stay(_POSITIONS[found.get("position", "this")], "icu" if "icu" in found else "admission")
                    condition = Call("during", (X, stay))
                case "since admission" if re.match(r"(?i)\s*(how (long|many (days|hours))|days|time)\b", question):
                    continue
                case "since admission":
                    condition = Call("after", (X, _stay("latest", "admission")))
                case "route":
                    condition = Call("has_route", (X, Text(next(iter(found.values())))))
                case "ordinal":
                    operator, *arguments = _POSITIONS[found["position"]].split()
                case "several":
                    operator = "first" if found.get("end") in ("first", "earliest") else "last"
                    arguments = [str(RULES["numbers"].get(number := found.get("n") or found["m"], number))]
                case "period":
                    arguments = [_PERIODS[found["period"]]]
                case "unit":
                    arguments = [match["unit"]]
            yield Tag("stay" if " " in role else role, *match.span(), operator, tuple(arguments), condition)
