"""Four synthetic patients, built as FHIR R4 from the histories and templates in data/demo.toml."""

from base64 import b64encode
from collections import Counter
from datetime import datetime, timedelta
from random import Random
from typing import Any

from fhirqa.package_data import phrases, read_toml

DEMO_NOW = "2025-06-15T12:00:00Z"
DEMO_PATIENT = "demo-1"

_TABLE = read_toml("records/data/demo.toml")
_NOTES = read_toml("records/data/demo_notes.toml")
_NOISE = 0.015  # small enough that no seed turns a trend around or moves a result out of its range
_Fields = dict[str, Any]


def demo_resources(seed: int = 0) -> list[dict[str, Any]]:
    """Every demo patient's resources. The seed changes only lab values, slightly, and times of day."""
    random = Random(seed)
    return [resource for own_id in _TABLE["patients"] for resource in _History(own_id, random).resources()]


class _History:
    """Writes out one patient."""

    def __init__(self, own_id: str, random: Random) -> None:
        self._id = own_id
        self._random = random
        self._counts: Counter[str] = Counter()
        self._resources: list[_Fields] = []

    def resources(self) -> list[_Fields]:
        patient = _TABLE["patients"][self._id]
        self._add("patient", patient | {"id": self._id})
        visits = {day: visit for first, visit in patient["visits"].items() for day in (first, *visit.get("again", []))}
        for day in sorted(visits):
            self._visit(day, visits[day])
        return self._resources

    def _visit(self, day: str, visit: _Fields) -> None:
        setting = _TABLE["classes"][visit.get("class", "AMB")]
        start = datetime.fromisoformat(day) + timedelta(hours=8, minutes=5 * self._random.randrange(72))
        end = start + timedelta(days=visit.get("nights", 0), minutes=setting["minutes"])
        encounter = self._add("encounter", setting | visit | {"time": _stamp(start), "until": _stamp(end)})

        def on_day(number: int) -> _Fields:
            return {"encounter": encounter, "time": _stamp(start + timedelta(days=number, minutes=15))}

        for number, results in enumerate(_listed(visit.get("results", []))):
            for result in phrases(results):
                name, value = result.split()
                self._result(name, value, on_day(number))
        for kind in _TABLE["templates"]:
            for entry in _listed(visit.get(kind, [])):
                fields = {"what": entry} if isinstance(entry, str) else entry
                for number in _listed(fields.get("day", 0)):
                    self._add(kind, on_day(number) | _TABLE["directions"].get(fields.get("how"), {}) | fields)
        if text := _NOTES[self._id].get(day):
            self._add("document", on_day(visit.get("nights", 0)) | {"data": b64encode(text.encode()).decode()})

    def _result(self, name: str, value: str, when: _Fields) -> _Fields:
        measure = _TABLE["measures"][name]
        parts = list(zip(measure["parts"], value.split("/"), strict=True)) if "parts" in measure else []
        if measure.get("report"):
            return self._add("report", when | {"what": name, "members": [self._result(*part, when) for part in parts]})
        if parts:
            components = [self._fill(_TABLE["result"], self._reading(*part)) for part in parts]
            fields = {"code": self._concept(name), "component": components}
        else:
            fields = self._fill(_TABLE["result"], self._reading(name, value))
        return self._add("observation", when | {"category": measure.get("category", "laboratory")}, fields)

    def _reading(self, name: str, text: str) -> _Fields:
        measure = _TABLE["measures"][name]
        unit, low, high = measure["unit"], measure.get("low"), measure.get("high")
        if text.startswith("<"):  # below what the assay detects, so there is no value to vary
            number, amount = 0.0, _quantity(_number(text[1:]), unit) | {"comparator": "<"}
        else:
            noise = 0 if "category" in measure else self._random.uniform(-_NOISE, _NOISE)
            # The result keeps the precision that it was written with.
            number = round(float(text) * (1 + noise), len(text.partition(".")[2]) or None)
            amount = _quantity(number, unit)
        reading: _Fields = {"what": name, "value": amount}
        if low is not None or high is not None:
            reading |= {side: _quantity(measure[side], unit) for side in ("low", "high") if side in measure}
            is_low, is_high = low is not None and number < low, high is not None and number > high
            reading["flag"] = "low" if is_low else "high" if is_high else "normal"
        return reading

    def _add(self, kind: str, fields: _Fields, more: _Fields | None = None) -> _Fields:
        """Adds a resource, and returns a reference to it."""
        self._counts[kind] += 1
        # A condition goes by its name, so that `for` can point at it from any visit.
        own_id = f"{self._id}-{fields['what']}" if kind == "condition" else f"{self._id}-{kind}-{self._counts[kind]}"
        fields = {"id": own_id, "subject": {"reference": f"Patient/{self._id}"}} | fields
        if kind in _TABLE["statuses"]:
            fields.setdefault("status", _TABLE["statuses"][kind]["until" in fields])
        if "for" in fields:
            fields["reason"] = {"reference": f"Condition/{self._id}-{fields['for']}"}
        if "dose" in fields:
            number, unit = fields["dose"].split()
            fields["dose"] = _quantity(_number(number), unit)
        head = {"resourceType": _TABLE["templates"][kind]["resourceType"], "id": fields["id"]}
        self._resources.append(head | self._fill(_TABLE["templates"][kind], fields) | (more or {}))
        return {"reference": f"{head['resourceType']}/{head['id']}"}

    def _fill(self, template: Any, fields: _Fields) -> Any:
        """A copy of the template with its slots filled. FHIR allows nothing empty, so what stays empty is dropped."""
        if isinstance(template, dict):
            return {key: one for key, node in template.items() if (one := self._fill(node, fields)) is not None} or None
        if isinstance(template, list):
            return [one for node in template if (one := self._fill(node, fields)) is not None] or None
        if not isinstance(template, str) or template[0] not in "$@":
            return template
        value = fields.get(template[1:])
        if template[0] == "@" and value is not None:
            return self._concept(value)
        return dict(value) if isinstance(value, dict) else value

    def _concept(self, name: str) -> _Fields:
        for system, codes in _TABLE["codes"].items():
            if name in codes:
                code, display = codes[name].split(" ", 1)
                return {"coding": [{"system": system, "code": code, "display": display}], "text": display}
        return {"text": _TABLE["uncoded"][name]}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _number(text: str) -> float:
    return float(text) if "." in text else int(text)


def _quantity(number: float, code: str) -> _Fields:
    unit = _TABLE["unit_names"].get(code, code)
    return {"value": number, "unit": unit, "system": "http://unitsofmeasure.org", "code": code}


def _stamp(moment: datetime) -> str:
    return f"{moment.isoformat()}Z"
