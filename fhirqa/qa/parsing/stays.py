"""Rules for the phrases that confine a question to a stay: "this admission", "when I was last in the hospital"."""

import re
from collections.abc import Iterator

from fhirqa.grammar.tree import Call, Form, Lambda, Name, Text
from fhirqa.qa.execution.timeframes import any_of
from fhirqa.qa.parsing.tags import DETERMINER, PATIENT_LABEL, PATIENT_NUMBER, POSITIONS, Tag, X, groups, meanings

_Y = Name("y")
_STAYS = meanings("stays")
_POSITION, _STAY = any_of(POSITIONS), rf"(?P<stay>{any_of(_STAYS)})"
_PATIENT = rf"(?:{PATIENT_LABEL}{PATIENT_NUMBER}|patient|pt)"
_OWNER = rf"{DETERMINER}(?:{_PATIENT}['’]s\s+)?"
_WITHIN = r"(?:(?:back\s+)?(?:in|on|during)|throughout|within|over(?:\s+the\s+course\s+of)?|across|from|at|of)\s+"
_WHO = rf"(?:i|s?he|they|{DETERMINER}{_PATIENT})"
_WAS = rf"{_WHO}(?:\s+(?:was|were|am|is|stayed|went|came|visited|ha(?:ve|s)\s+been)|['’](?:m|ve\s+been|s\s+been))\s+"
_ICU = r"icu|intensive\s+care(?:\s+unit)?"
_PLACE = rf"(?:the\s+)?(?:hospital|(?P<icu>{_ICU}))"
_THERE = rf"(?:(?:admitted\s+|staying\s+)?(?:(?:in|at|to|into)\s+)?{_PLACE}|hospitali[sz]ed|admitted|an\s+inpatient)"
_WHICH_TIME = (
    rf"(?:\s+(?:(?:for\s+)?(?:the\s+)?(?P<which>{_POSITION})\s+time|(?P<final>last|most\s+recently)(?=\s*[,?.])))?"
)
# In "her last admission for pneumonia", what follows chooses the stay.
_UNQUALIFIED = rf"(?!\s+(?:date|time|type|source|due|because|with|for(?!\s+(?:{DETERMINER}{_PATIENT}|me|her|him)\b))\b)"
_PATTERNS = {
    "within": rf"(?:{_WITHIN}{_OWNER}|(?<=,\s)|(?=this\s)|^{_OWNER}(?=[^,:?]*[,:]))"
    rf"(?P<position>{_POSITION})\s+{_STAY}(?!\s+(?:date|time|type|source))",
    "named": rf"(?:for\s+)?{_OWNER}(?P<position>{_POSITION})\s+{_STAY}(?:['’]s)?{_UNQUALIFIED}",
    "going on": rf"(?:{_WITHIN})?{_OWNER}{_STAY}\s+(?:that\s+)?{_WAS}"
    r"(?:currently\s+(?:in|on)|(?:in|on)(?:\s+(?:right\s+)?now)?)(?=\s*[,?.]|$)",
    "the time": rf"the\s+(?P<position>{_POSITION})\s+time\s+(?:that\s+)?{_WAS}{_THERE}{_UNQUALIFIED}",
    "while": rf"(?:back\s+)?(?:while|when(?!\s+{_WAS}(?:{_POSITION}\s+)?(?:admitted|came|went)))\s+(?:{_WAS})?"
    rf"(?:(?P<position>{_POSITION}|most\s+recently)\s+)?{_THERE}{_WHICH_TIME}{_UNQUALIFIED}",
    "there": rf"(?:in|during|from(?!\s+(?:the\s+)?hospital))\s+"
    rf"(?:{_PLACE}(?!\s+{any_of(_STAYS)})|{_OWNER}(?!hospital){_STAY}){_WHICH_TIME}{_UNQUALIFIED}",
    "this time": r"this\s+time(?:\s+a?round)?(?!\s+(?:last|a|one)\b)",
    "since": rf"since\s+(?:admission|{_WAS}admitted(?:\s+this\s+time)?)(?=\s*[?.,]|$)",
}
_COMPILED = {name: re.compile(rf"(?<![\w/-])(?:{one})(?![\w/])", re.IGNORECASE) for name, one in _PATTERNS.items()}
_ALWAYS_A_SCOPE = ("within", "going on", "the time", "this time", "since")


def _stays(kind: str, *conditions: Call) -> Lambda:
    return Lambda(_Y.text, (Call("in_class", (_Y, Name(kind))), *conditions))


def _stay(position: str, kind: str, when: str = "") -> Form:
    name, _, number = position.partition(" ")
    state = {"current": "is_current", "previous": "is_healed"}.get(name)
    conditions = [Call(state, (_Y,))] if state else []
    conditions += [Call("time_within", (_Y, Text(when)))] if when else []
    return Call("latest" if state else name, (_stays(kind, *conditions), *[Name(number)] * bool(number)))


def find_stays(question: str, times: list[tuple[int, int]]) -> Iterator[Tag]:
    """They may overlap. One of the `times` that follows at once chooses the stay: "her first admission in 2020"."""
    for shape, pattern in _COMPILED.items():
        for match in pattern.finditer(question):
            found, end = groups(match.groupdict()), match.end()
            kind = "icu" if "icu" in found else _STAYS.get(found.get("stay", ""), "admission")
            said = (found.get("which") or found.get("final") or found.get("position") or "").removesuffix("ly")
            position = POSITIONS.get(said, "current" if shape in ("going on", "this time") else "")
            # In "how long was I in the ICU on my last stay?", that is a stay there.
            is_of_icu = found.get("stay") in ("stay", "visit") and re.search(rf"(?i)\b(?:{_ICU})\b", question)
            kind = "icu" if is_of_icu else kind
            if kind == "visit" and shape != "within":
                continue
            if shape == "since":
                if re.match(r"(?i)\s*(how (long|many (days|hours))|days|time)\b", question):
                    continue
                condition = Call("after", (X, _stay("latest", "admission")))
            elif position:
                is_chosen = position != "current"
                stop = next((last for first, last in times if is_chosen and first == end + 1), end)
                condition, end = Call("during", (X, _stay(position, kind, question[end + 1 : stop]))), stop
            else:
                condition = Call("during_any", (X, _stays(kind)))
            may_be_subject = shape not in _ALWAYS_A_SCOPE or kind == "visit"
            yield Tag("stay", match.start(), end, condition=condition, may_be_subject=may_be_subject)
