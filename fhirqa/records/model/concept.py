"""What a record is about: its codes and its names."""

import re
from functools import lru_cache

from fhirqa.package_data import read_toml
from fhirqa.records.model.values import immutable

_SHORT_NAMES = {uri: short for short, uris in read_toml("records/data/systems.toml").items() for uri in uris}
_CONTROL = re.compile(r"\x1b\[[\d;]*m|\x00")  # colour codes and padding left by exports
_SEMANTIC_TAG = re.compile(
    r"\s*\((disorder|finding|procedure|situation|substance|organism|physical object|regime/therapy|"
    r"observable entity|record artifact|environment|event|qualifier value|morphologic abnormality|body structure)\)$"
)


def code_of(system: str, code: str) -> str:
    """`system|code`, with well-known systems under their short names."""
    system = _SHORT_NAMES.get(system.rstrip("/"), system)
    if system == "umls" and code.isdigit():
        code = f"C{code}"
    return f"{system}|{code}"


@lru_cache(maxsize=4096)
def plain_name(display: str) -> str:
    return _SEMANTIC_TAG.sub("", " ".join(_CONTROL.sub(" ", display).split()))


@immutable()
class Concept:
    """`qualifiers` hold what the record says outside its code, such as the body site or the specimen."""

    codes: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    qualifiers: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.names[0] if self.names else self.codes[0] if self.codes else "unnamed record"

    @property
    def text_code(self) -> str:
        """Lets a form name a concept that has no code of its own."""
        return "text|" + "; ".join((self.name, *self.qualifiers))

    @property
    def ingredients(self) -> tuple[str, ...]:
        """Of a mixture that has no code, and is named by them."""
        parts = () if self.codes else tuple(re.split(r" / (?![^(]*\))", self.name))
        return parts if len(parts) > 1 else ()

    def is_in(self, codes: frozenset[str]) -> bool:
        return not codes.isdisjoint(self.codes) or self.text_code in codes


@lru_cache(maxsize=1 << 15)
def shared_concept(codes: tuple[str, ...], names: tuple[str, ...], qualifiers: tuple[str, ...]) -> Concept:
    """One object for equal concepts, which look-ups then need not compare, nor packing write, again."""
    return Concept(codes, names, qualifiers)
