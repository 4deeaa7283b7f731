"""Small records with notes, and runs over them."""

import csv
import json
from base64 import b64encode

from fhirqa.overlap.study.measuring import OverlapOptions, measure_overlap
from tests.records.builders import record, ref, text


def attachment(content, kind="text/plain"):
    return {
        "contentType": kind,
        "data": b64encode(content if isinstance(content, bytes) else content.encode()).decode(),
    }


def document(content, own_id="d", of="p", visit=None, **more):
    """`content` is a text, or a list of attachments."""
    attachments = [attachment(content)] if isinstance(content, str) else content
    more |= {"context": {"encounter": [ref(f"Encounter/{visit}")]}} if visit else {}
    return record(
        "DocumentReference", own_id, f"Patient/{of}", content=[{"attachment": a} for a in attachments], **more
    )


def fact(name, kind="Condition", of="p", visit=None, **more):
    more |= {"encounter": ref(f"Encounter/{visit}")} if visit else {}
    key = "medicationCodeableConcept" if kind == "MedicationRequest" else "code"
    concept = text(name) if isinstance(name, str) else name
    return record(kind, None, f"Patient/{of}", **{key: concept}, **more)


def write(path, resources):
    path.write_text("".join(json.dumps(one) + "\n" for one in resources))
    return path


def matches(folder):
    with (folder / "matches.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def run(folder, resources, **options):
    """The result, and the rows of matches.csv."""
    data = write(folder / "data.ndjson", resources) if isinstance(resources, list) else resources
    result = measure_overlap(data, options=OverlapOptions(work=folder / "work", **options), out=folder / "out")
    return result, matches(folder / "out")


def verdicts(rows, side):
    return {row["name"]: row["matched"] == "true" for row in rows if row["side"] == side}
