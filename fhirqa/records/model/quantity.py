"""Numbers with units, and conversion between units by UCUM."""

import re
from dataclasses import replace
from functools import cache, lru_cache
from threading import Lock
from typing import Any

from fhirqa.package_data import phrases, read_toml
from fhirqa.records.model.values import immutable

_RULES = read_toml("records/data/units.toml")
UNIT_SPELLINGS = {spelling: code for code, listing in _RULES["spellings"].items() for spelling in phrases(listing)}
_MONOVALENT = phrases(_RULES["chemistry"]["monovalent"])
_POLYVALENT = phrases(_RULES["chemistry"]["polyvalent"])
_ANNOTATION = re.compile(r"\{[^}]*\}")
_PINT = Lock()  # there must be one registry, and it changes as it is used


@immutable()
class Quantity:
    value: float
    unit: str = ""
    ucum: str = ""
    comparator: str | None = None

    def __str__(self) -> str:
        unit = _ANNOTATION.sub("", _RULES["shown"].get(self.unit, self.unit)).rstrip("/")
        places = 3 if round(self.value, 3) == self.value else 2  # a specific gravity of 1.025 is not 1.02
        number = f"{self.value:.{places}f}".rstrip("0").rstrip(".") if abs(self.value) >= 1 else f"{self.value:.4g}"
        return f"{self.comparator or ''}{number}{'' if unit == '%' else ' '}{unit}".rstrip()

    @property
    def scale(self) -> str:
        """The unit as it is compared. UCUM's {annotations} carry no meaning."""
        return _ANNOTATION.sub("", self.ucum or to_ucum(self.unit)).rstrip("/")

    def in_unit_of(self, other: "Quantity", analyte: str = "") -> "Quantity | None":
        """This quantity in the other's unit, or None when no safe conversion exists."""
        value = _convert(self.value, self.scale, other.scale, analyte)
        return None if value is None else replace(self, value=value, unit=other.unit, ucum=other.ucum)


@lru_cache(maxsize=1024)
def to_ucum(written: str) -> str:
    """UCUM for a unit as people write it; parts that are not known stay as they are."""
    written = written.strip()
    whole = UNIT_SPELLINGS.get(written.lower())
    return whole or "/".join(UNIT_SPELLINGS.get(part.strip().lower(), part) for part in written.split("/"))


def _convert(value: float, source: str, target: str, analyte: str) -> float | None:
    if to_ucum(source) == to_ucum(target):
        return value
    with _PINT:
        return _by_pint(value, source, target, analyte)


def _by_pint(value: float, source: str, target: str, analyte: str) -> float | None:
    units = _unit(source), _unit(target)
    if units[0] is None or units[1] is None or not units[0].is_compatible_with(units[1]):
        return None

    def only_one_has(mark: str) -> bool:
        return (mark in source.lower()) != (mark in target.lower())

    def is_among(names: list[str]) -> bool:
        return any(name in analyte.lower() for name in names)

    if only_one_has("eq") and (is_among(_POLYVALENT) or not is_among(_MONOVALENT)):
        return None
    # Ratios of different things share a dimension but not a scale: an A1c of 48 mmol/mol is not 4.8%.
    if only_one_has("[iu]") or (units[0].dimensionless and (only_one_has("%") or only_one_has("mol"))):
        return None
    converted = _registry().Quantity(value * units[0].magnitude, units[0].units).to(units[1].units)
    return float(f"{converted.magnitude / units[1].magnitude:.12g}")


@cache
def _registry() -> Any:
    from ucumvert import PintUcumRegistry

    return PintUcumRegistry()


@lru_cache(maxsize=1024)
def _unit(code: str) -> Any:
    from lark import LarkError
    from pint import PintError
    from ucumvert import InvalidUcumError

    try:
        return _registry().from_ucum(to_ucum(code)) if code else None
    except (InvalidUcumError, LarkError, PintError, AttributeError):  # ucumvert's answer to a bare number
        return None
