"""The tables that the readers of times, numbers and limits share."""

import re
from collections.abc import Iterable, Mapping

from fhirqa.package_data import phrases, read_toml

RULES = read_toml("qa/data/taggers.toml")


def any_of(options: Iterable[str]) -> str:
    """A pattern for these phrases, longest first."""
    return (
        "(?:"
        + "|".join(re.escape(option).replace(r"\ ", r"\s+") for option in sorted(options, key=len, reverse=True))
        + ")"
    )


def meanings(table: Mapping[str, str]) -> dict[str, str]:
    """Each phrase of a table's lists, with the key that it is listed under."""
    return {phrase: meaning for meaning, listing in table.items() for phrase in phrases(listing)}


def plain(text: str) -> str:
    return " ".join(text.lower().replace("’", "'").split())


TIME_UNITS = meanings(RULES["time_units"])
TIME_UNIT = any_of(TIME_UNITS)
ONE_TIME_UNIT = any_of(unit for unit in TIME_UNITS if len(unit) > 1 and not unit.endswith("s"))
