"""The words for each condition. They read well after "is" and after a noun, and have {} for each further argument."""

_WORDS = {
    "has_concept": "{}",
    "has_family_history": "a relative's {}",
    "has_doctor": "with {}",
    "of_kind": "filed as {}",
    "in_class": "classed as {}",
    "among": "among {}",
    "other_than": "other than {}",
    "of_relative": "in the patient's {}",
    "time_within": "{}",
    "ended_within": "ended {}",
    "active_during": "active {}",
    "before_age": "before the age of {}",
    "from_age": "at or after the age of {}",
    "at_location": "at {}",
    "has_reason": "for {}",
    "has_route": "by the {} route",
    "has_dose": "at {}",
    "greater_than": "above {}",
    "less_than": "below {}",
    "at_least": "at or above {}",
    "at_most": "at or below {}",
    "equal_to": "equal to {}",
    "between": "between {} and {}",
    "longer_than": "longer than {}",
    "shorter_than": "shorter than {}",
    "lasts_at_least": "at least {} long",
    "lasts_at_most": "at most {} long",
    "during": "during {}",
    "during_any": "during any of {}",
    "before": "before {}",
    "after": "after {}",
    "before_end": "before the end of {}",
    "after_end": "after the end of {}",
    "soon_after": "within {1} after {0}",
    "soon_before": "within {1} before {0}",
    "near": "within {1} of {0}",
    "long_after": "more than {1} after {0}",
    "long_before": "more than {1} before {0}",
    "same_day": "on the day of {}",
    "same_stay": "in the same admission as {}",
    "active_at": "active at the time of {}",
    "active_while": "overlapping {}",
    "at_discharge": "still running on the last day of {}",
    "is_readmission": "within {} after an earlier discharge",
    "coded_in": "coded in {}",
    "went_to": "ending in a discharge to {}",
    "ended_in_death": "ending in death",
    "affirms": 'recorded as "{}"',
    "affirmed": 'recorded as "{}", now or formerly',
    "has_growth": "with growth",
    "grew_in": "grown in {}",
    "tested_against": "tested against {}",
    "is_resistant": "resistant to {}",
    "is_susceptible": "susceptible to {}",
}
MARKED_FOR_DISCHARGE = "marked as for discharge from {}"
# These go before the noun.
ADJECTIVES = {
    "is_current": "active",
    "is_open": "active",
    "is_healed": "past",
    **{
        f"is_{word}": word
        for word in ("high", "low", "normal", "abnormal", "positive", "negative", "large", "serious", "significant")
    },
}
# Where the words after "is" differ.
_PREDICATES = {"is_current": "still active", "is_open": "still active", "is_healed": "over"}


def said(name: str, arguments: list[str]) -> str:
    """The words after "is". A condition with no entry goes by its own name."""
    if name == "is_readmission" and not arguments:
        return "after an earlier discharge"
    own = name.removeprefix("is_").replace("_", " ") + " {}"
    return (_PREDICATES.get(name) or ADJECTIVES.get(name) or _WORDS.get(name, own)).format(*arguments, "", "").strip()


def connected(name: str, parts: list[str]) -> str:
    """Of `either`, `both` or `negation`."""
    if name == "negation":
        return f"not {parts[0]}"
    return f"either {parts[0]} or {parts[1]}" if name == "either" else f"both {parts[0]} and {parts[1]}"
