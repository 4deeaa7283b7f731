"""Why a code was suggested, in a few words."""

from functools import cache

from fhirqa.mapper.loinc.lexicon import UNSAID
from fhirqa.mapper.methods.comparison import AT, Comparison
from fhirqa.mapper.methods.query import Source
from fhirqa.package_data import read_toml

_SHOWN: dict[str, str] = read_toml("mapper/data/reasons.toml")["shown"]
_QUIET = ("target",)  # unless it differs, the words say the same
_SLIGHT, _CONFLICT = 0.6, 2.0  # costs on an axis


def reason(compared: Comparison, column: int) -> str:
    query, measures = compared.query, compared.measures[:, column].tolist()
    if query.remark and measures[AT["general"]]:
        return f"not a test, but {query.remark.kind}"
    groups: dict[str, list[str]] = {"matches": [], "resembles": [], "lacks": []}
    for phrase, found in zip(query.phrases, compared.found[:, column].tolist(), strict=True):
        if phrase.text:
            groups["matches" if found > 0.9 else "resembles" if found > 0.3 else "lacks"].append(phrase.text)
    matched, notes = _axes(compared, column)
    groups["matches"] += matched
    flags = {
        "the inverse ratio": measures[AT["inverse"]] > 0,
        "uses the panel": measures[AT["panel_found"]] < -0.3 or Source.PANEL in query.sources.values(),
        "says more than the term": measures[AT["extra"]] + measures[AT["panel_explains"]] > 0.3,
        "close in meaning": measures[AT["meaning"]] < -0.3,
        "not an active code": measures[AT["inactive"]] > 0,
    }
    listed = [f"{verb} {', '.join(texts)}" for verb, texts in groups.items() if texts]
    return "; ".join([*listed, *notes, *(flag for flag, holds in flags.items() if holds)])


def _axes(compared: Comparison, column: int) -> tuple[list[str], list[str]]:
    """Those that match, and a note on each of the others."""
    shelf, row, matched, notes = compared.shelf, compared.rows[column], [], []
    costs = compared.axis_costs()[:, column].tolist()
    for (axis, said), cost in zip(compared.query.values.items(), costs, strict=True):
        value = shelf.values[axis][shelf.value_of[axis][row]]
        if axis in _QUIET and cost < _CONFLICT:
            continue
        if _shown(said) == _shown(UNSAID):
            notes += [f"assumes {axis} {_shown(value)}"] if value != UNSAID else []
        elif cost <= _SLIGHT:
            matched.append(f"{axis} {_shown(said if value == UNSAID else value)}")
        else:
            verb = "differs" if cost >= _CONFLICT else "is near"
            notes.append(f"{axis} {verb} (term: {_shown(said)}, code: {_shown(value)})")
    return matched, notes


@cache
def _shown(value: str) -> str:
    if value[0].isdigit() and "to" in value:
        return value[0] if value[0] == value[-1] else value.replace("to9", " or more").replace("to", " to ")
    return _SHOWN.get(value, value)
