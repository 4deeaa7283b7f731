"""A drug's dosages, as one dose and in words."""

from typing import Any

from fhirqa.records.fhir import datatypes
from fhirqa.records.fhir.datatypes import any_set, quantity, unique
from fhirqa.records.fhir.layout import TABLE, strings, walk
from fhirqa.records.model.quantity import Quantity


def dose_and_instructions(dosages: list[Any]) -> tuple[Quantity | None, str]:
    if not dosages:
        return None, ""
    doses = {quantity(node) for dosage in dosages for node in walk(dosage, TABLE["dosage"]["dose"])[:1]}
    # Several different doses are a taper or a sliding scale: no one number is the dose.
    dose = doses.pop() if len(doses) == 1 else None
    return dose, "; then ".join(unique(_instructions(dosage, with_dose=dose is None) for dosage in dosages))


def _instructions(dosage: Any, with_dose: bool) -> str:
    if text := strings(dosage, "text"):
        words = text
    else:
        words = [datatypes.concept(node).name.rpartition("|")[2] for node in walk(dosage, ["route", "timing.code"])]
        period, unit = (
            _how_many(dosage, "period"),
            strings(dosage, "timing.repeat.periodUnit", "timing.repeat.periodUnits"),
        )
        if period and unit:
            words.append(f"{_how_many(dosage, 'frequency') or 1}× every {period} {unit[0]}")
        if any_set(walk(dosage, TABLE["dosage"]["as_needed"])):
            words.append("as needed")
    amounts = [datatypes.span(node) for node in walk(dosage, TABLE["dosage"]["range"])]
    if with_dose:
        amounts += [str(dose) for dose in map(quantity, walk(dosage, TABLE["dosage"]["dose"])[:1]) if dose]
    return ", ".join(amounts + words)


def _how_many(dosage: Any, key: str) -> str:
    """A number from a dosage's timing, or a range such as 4-6."""
    numbers = walk(dosage, [f"timing.repeat.{key}", f"timing.repeat.{key}Max"])
    return "-".join(unique(str(quantity({"value": number})) for number in numbers))
