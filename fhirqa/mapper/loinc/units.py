"""What a test's units say about its LOINC property."""

import re
from functools import lru_cache

from fhirqa.mapper.loinc.lexicon import Meaning
from fhirqa.package_data import read_toml
from fhirqa.records.model.quantity import to_ucum

_RULES = read_toml("mapper/data/units.toml")
_PROPERTIES = {
    name: re.compile(re.sub(r"<(\w+)>", lambda match: _RULES["quantities"][match[1]], pattern))
    for name, pattern in _RULES["properties"].items()
}


@lru_cache(maxsize=4096)
def meaning_of_units(units: str) -> Meaning:
    """Of a list of units, the first that is understood decides."""
    for unit in re.split(r"[|;,]", units):
        for written in (unit, re.sub(r"\{.*?\}", "", to_ucum(unit))):
            plain = re.sub("[µμ]", "u", "".join(written.lower().split()))
            if found := next((name for name, pattern in _PROPERTIES.items() if pattern.fullmatch(plain)), ""):
                words = [word for word, pattern in _RULES["words"].items() if re.fullmatch(pattern, plain)]
                may_be = ["~creatinine"] if found.endswith("ratio") and found != "ratio" else []
                return Meaning.parse(" ".join((f"property:{found}", *words, *may_be)))
    return Meaning(defaults=() if units else (("property", "blank"),))
