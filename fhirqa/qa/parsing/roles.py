"""What a word can be doing in a question, read from data/roles.toml and checked against the operators."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from fhirqa.grammar.types import Type
from fhirqa.package_data import phrases, read_toml
from fhirqa.qa.execution.operators import SIGNATURES
from fhirqa.qa.execution.operators.conditions import kinds_named
from fhirqa.records.model.chart import Kind

_TABLE = read_toml("qa/data/roles.toml")


class Sort(StrEnum):
    """What a whole question wants."""

    IS = "is"  # a yes or no about the present
    EVER = "ever"  # a yes or no about any time
    TIME = "time"
    COUNT = "count"
    VALUE = "value"
    NAME = "name"
    LIST = "list"
    LIST_NOW = "list_now"
    DURATION = "duration"
    SAME = "same"  # whatever the question before it wanted
    SUMMARY = "summary"
    PATIENTS = "patients"
    ANYONE = "anyone"
    HEADCOUNT = "headcount"
    SHARE = "share"
    STATISTIC = "statistic"
    COMMONEST = "commonest"
    ADVICE = "advice"
    OTHER = "other"


YES_OR_NO = frozenset({Sort.IS, Sort.EVER})
MAY_BE_YES_OR_NO = YES_OR_NO | {Sort.ADVICE, Sort.OTHER}  # "does it hurt to walk?" is easily taken for one of these
LISTS = frozenset({Sort.LIST, Sort.LIST_NOW})
OF_A_POPULATION = frozenset({Sort.PATIENTS, Sort.ANYONE, Sort.HEADCOUNT, Sort.SHARE, Sort.STATISTIC, Sort.COMMONEST})
WITHOUT_ROLES = frozenset({Sort.SUMMARY, Sort.ADVICE, Sort.OTHER})
UNANSWERABLE = OF_A_POPULATION | WITHOUT_ROLES  # by one form over one chart

# What a stretch of a question about a population asks of each patient: a sort, with % if its share is wanted.
OUTSIDE = ""
PARTS = (OUTSIDE, "is", "ever", "is%", "ever%", "value", "count", "duration", "list")


@dataclass(frozen=True, slots=True)
class Cue:
    """What a role says of the kind of record."""

    role: str
    kinds: tuple[Kind, ...]  # the likeliest first
    within: str = ""
    firm: bool = False
    stay: bool = False
    label: str = ""
    says: str = ""


def _kinds(listing: str) -> tuple[Kind, ...]:
    return tuple(dict.fromkeys(kind for word in listing.split() for kind in Kind if kind in kinds_named(word)))


def _cue(role: str, rules: dict[str, Any]) -> Cue:
    return Cue(role, _kinds(rules["kinds"]), **{key: own for key, own in rules.items() if key != "kinds"})


def _typed(takes: tuple[Type, ...], gives: Type) -> frozenset[str]:
    """The roles whose operators take these records, whatever literals follow, and give that."""
    signatures = {role: SIGNATURES[name] for role, name in OPERATOR_OF.items()}
    return frozenset(
        role
        for role, one in signatures.items()
        if one.returns is gives and tuple(own for own in one.parameters if own in (Type.EVENT, Type.EVENTS)) == takes
    )


NAMES = {role: _kinds(listing) for role, listing in _TABLE["names"].items()}
CUES = {role: _cue(role, rules) for role, rules in _TABLE["kinds"].items()}
STAYS = frozenset(role for role, cue in CUES.items() if cue.stay)
OPERATOR_OF: dict[str, str] = _TABLE["operators"]
APPLIES = {name: kinds_named(kinds) for names, kinds in _TABLE["applies"].items() for name in names.split()}
SAID_BY = {role: frozenset(phrases(listing)) for role, listing in _TABLE["said_by"].items()}
_OTHERS = {group: frozenset(phrases(listing)) for group, listing in _TABLE["others"].items()}

SELECTORS = _typed((Type.EVENTS,), Type.EVENT) | _OTHERS["selectors"]
SLICES = _typed((Type.EVENTS,), Type.EVENTS)
CONDITIONS = _typed((Type.EVENT,), Type.TRUTH)
RELATIONS = _typed((Type.EVENT, Type.EVENT), Type.TRUTH)
AGGREGATES = _typed((Type.EVENTS,), Type.RESULT)
PROJECTIONS = _typed((Type.EVENT,), Type.RESULT)
LIMITS = frozenset({"above", "below", "at_least", "at_most", "range", "equal"})
EXTREMES = frozenset({"max", "min", "longest", "shortest"})
PERIODS, CONNECTIVES, PEOPLE = _OTHERS["periods"], _OTHERS["connectives"], _OTHERS["people"]
OVER_PATIENTS = _OTHERS["of_a_population"]

UNMARKED, ASIDE, BEYOND = "", "aside", "beyond"
ROLES = (UNMARKED, *NAMES, *CUES, *OPERATOR_OF, *sorted(frozenset[str]().union(*_OTHERS.values())))
