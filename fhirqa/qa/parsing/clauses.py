"""Rules for short phrases: routes, ordinals, periods, units, the patient's number and courtesies."""

import re
from collections.abc import Iterator

from fhirqa.grammar.tree import Call, Text
from fhirqa.package_data import phrases
from fhirqa.qa.execution.operators.scopes import ROUTES
from fhirqa.qa.execution.timeframes import RULES, TIME_UNIT, any_of
from fhirqa.qa.parsing.tags import DETERMINER, PATIENT_LABEL, PATIENT_NUMBER, POSITIONS, Tag, X, groups, meanings
from fhirqa.records.model.quantity import UNIT_SPELLINGS

_PERIODS = meanings("periods")
_COUNT = rf"\d\d?|{any_of(word for word, number in RULES['numbers'].items() if number > 1)}"
_ROUTE_NAME = r"(?!(?:what|which|the|an?)\b)[\w/-]+(?: [\w/-]+)?"
_ROUTE = rf"{any_of(ROUTES)}(?:/\w+)?"
_DRUG = any_of(phrases(RULES["drug_nouns"]))
_ORDINALS = [phrase for phrase, meaning in POSITIONS.items() if meaning[-1].isdigit()]
# "I need" is a courtesy, but "do I need" is the question.
_NOT_ASKED = "".join(rf"(?!(?<=\b{verb} )i\b)" for verb in ("do", "did", "will", "would", "should", "might", "if"))
_PATTERNS = {
    "route": r"(?:via|through|by|using|with|in|for)\s+(?:(?:the|an?)\s+)?"
    rf"(?:(?P<named>{_ROUTE_NAME})\s+(?:route|method|means)|route\s+(?:of\s+)?(?P<after>[\w/-]+))"
    rf"(?:\s+of\s+administration)?|(?:via|by)\s+(?:the\s+)?(?P<known>{_ROUTE})"
    rf"|(?P<adverb>{any_of(one for one in ROUTES if one.endswith('ly'))})"
    rf"|(?P<labelled>{_ROUTE})[\s-]route|route:?\s+(?P<label>{_ROUTE})|(?P<adjective>{_ROUTE})(?=\s+{_DRUG}\b)"
    rf"|(?:(?<=given\s)|(?<=prescribed\s)|(?<=ordered\s)|(?<=order\s)|(?<=administered\s)|(?<=taken\s))(?:as\s+(?:an?\s+)?)?(?P<given>{_ROUTE})"
    r"(?=\s*(?:[?.,]|$)|\s+(?:for|to|in|on|during|since|this|last)\b)",
    "ordinal": rf"(?P<position>{any_of(_ORDINALS)})(?![\s-]+(?:degree|trimester|toe|finger|rib|hand|line))",
    "several": rf"(?:between\s+{DETERMINER})?(?P<end>last|latest|most recent|final|first|earliest|initial|1st)"
    rf"\s+(?P<n>{_COUNT})(?![\s-]*{TIME_UNIT}\b|[./%]|-)"
    rf"|(?P<m>{_COUNT})\s+(?:latest|most recent|newest)",
    "period": rf"(?P<period>{any_of(_PERIODS)})",
    "unit": rf"in\s+(?!{TIME_UNIT}\b)(?P<unit>{any_of(UNIT_SPELLINGS)}(?:/{any_of(UNIT_SPELLINGS)})?)"
    r"(?=\s*(?:[?.,]|$))",
    "person": rf"{PATIENT_LABEL}(?P<id>{PATIENT_NUMBER})",
    "courtesy": _NOT_ASKED
    + any_of(phrases(RULES["courtesies"])).replace("'", "['’]")
    + r"(?:,?\s+but\b)?|i\.e\b|^and\b|^need(?=\s+(?:the|a|to)\b)|and(?=\s+(?:tell|give|show|let)\s+(?:me|us)\b)",
}
_COMPILED = {
    role: re.compile(rf"(?<![\w/-])(?:{pattern})(?![\w/])", re.IGNORECASE) for role, pattern in _PATTERNS.items()
}


def named_patient(question: str) -> str | None:
    """The id in "patient 10014729"."""
    match = _COMPILED["person"].search(question)
    return match["id"] if match else None


def find_clauses(question: str) -> Iterator[Tag]:
    """They may overlap."""
    for role, pattern in _COMPILED.items():
        for match in pattern.finditer(question):
            found = groups(match.groupdict())
            operator, arguments, condition = "", list[str](), None
            match role:
                case "route":
                    condition = Call("has_route", (X, Text(next(iter(found.values())))))
                case "ordinal":
                    operator, *arguments = POSITIONS[found["position"]].split()
                case "several":
                    operator = "first" if POSITIONS.get(found.get("end", "")) == "earliest" else "last"
                    arguments = [str(RULES["numbers"].get(number := found.get("n") or found["m"], number))]
                case "period":
                    arguments = [_PERIODS[found["period"]]]
                case "unit":
                    arguments = [match["unit"]]
            yield Tag(role, *match.span(), operator, tuple(arguments), condition)
