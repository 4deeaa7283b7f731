"""Why a code was suggested, in a few words."""

from fhirqa.mapper.loinc.lexicon import UNSAID
from fhirqa.mapper.methods.comparison import MEASURES, Comparison
from fhirqa.package_data import read_toml

_SHOWN: dict[str, str] = read_toml("mapper/data/reasons.toml")["shown"]
_SLIGHT, _CONFLICT = 0.6, 2.0  # costs on an axis


def reason(compared: Comparison, column: int) -> str:
    shelf, query, row = compared.shelf, compared.query, compared.rows[column]
    measures = compared.measures[:, column].tolist()
    groups: dict[str, list[str]] = {"matches": [], "resembles": [], "lacks": []}
    for phrase, found in zip(query.phrases, compared.found[:, column].tolist(), strict=True):
        if phrase.text:
            groups["matches" if found > 0.9 else "resembles" if found > 0.3 else "lacks"].append(phrase.text)
    notes = []
    for (axis, said), cost in zip(query.values.items(), measures[len(MEASURES) :], strict=True):
        value = shelf.values[axis][shelf.value_of[axis][row]]
        if _shown(said) == _shown(UNSAID):
            notes += [f"assumes {axis} {_shown(value)}"] if value != UNSAID else []
        elif cost <= _SLIGHT:
            groups["matches"].append(f"{axis} {_shown(said if value == UNSAID else value)}")
        else:
            verb = "differs" if cost >= _CONFLICT else "is near"
            notes.append(f"{axis} {verb} (term: {_shown(said)}, code: {_shown(value)})")
    flags = {
        "says more than the term": measures[MEASURES.index("extra")] > 0.3,
        "close in meaning": measures[MEASURES.index("meaning")] < -0.3,
        "not an active code": measures[MEASURES.index("inactive")] > 0,
    }
    listed = [f"{verb} {', '.join(texts)}" for verb, texts in groups.items() if texts]
    return "; ".join([*listed, *notes, *(flag for flag, holds in flags.items() if holds)])


def _shown(value: str) -> str:
    if value[0].isdigit() and "to" in value:
        return value[0] if value[0] == value[-1] else value.replace("to9", " or more").replace("to", " to ")
    return _SHOWN.get(value, value)
