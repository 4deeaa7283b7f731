"""The published question corpora, and an answer key worked out from raw FHIR JSON, apart from the product's reader."""

import gzip
import hashlib
import json
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from fhirqa.corpus.files import read_corpus

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
RECORDS = DATA / "records" / "quehry-dstu2"
NOW = {"fhir": "2017-12-12T12:00:00Z", "icu": "2018-12-12T12:00:00Z"}
TYPES = {
    "count": {"count"},
    "time": {"time"},
    "duration": {"duration"},
    "trend": {"list"},
    "dose": {"quantity", "list", "text"},
    "reason": {"text", "list"},
    "location": {"text", "list"},
}


@dataclass(frozen=True)
class Question:
    text: str
    phrase: str
    form: str
    patient: str
    gold: tuple[str, ...]

    @property
    def head(self):
        return re.match(r"\w+", self.form)[0]

    @property
    def held_out(self):
        """A third, by a hash of the text."""
        return hashlib.sha256(self.text.strip().lower().encode()).digest()[0] % 3 == 0


def questions(corpus="fhir"):
    annotations = read_corpus(DATA / "questions" / "quehry" / f"{corpus}_annotations.xml")
    return [Question(one.question, one.phrase, one.form, one.patient, one.answer) for one in annotations]


@cache
def resources():
    lines = (line for path in sorted(RECORDS.glob("*.gz")) for line in gzip.decompress(path.read_bytes()).splitlines())
    return {resource["id"]: resource for resource in map(json.loads, lines)}


def concept(resource):
    """Its type, code and name."""
    for key in ("code", "vaccineCode", "medicationCodeableConcept", "substance", "type", "category"):
        node = resource.get(key)
        node = node[0] if isinstance(node, list) else node
        if isinstance(node, dict) and node.get("coding"):
            coding = node["coding"][0]
            name = re.sub(
                r" \((disorder|procedure|situation)\)", "", coding.get("display") or node.get("text", "")
            ).strip()
            return resource["resourceType"], coding.get("code"), name
    return None


def patient_of(resource):
    return (resource.get("patient") or resource.get("subject") or {}).get("reference", "").rpartition("/")[2]


def _dates(resource):
    return set(re.findall(r'"(\d{4}-\d\d-\d\d[^"]*)"', json.dumps(resource | {"meta": None})))


def _is_active(resource):
    return resource.get("clinicalStatus", resource.get("status")) == "active" and "abatementDateTime" not in resource


def _expected_truth(question, gold):
    if question.head == "is_healed":
        return not _is_active(gold[0])
    if question.head in ("is_increasing", "is_decreasing"):
        values = [one["valueQuantity"]["value"] for one in sorted(gold, key=lambda one: one["effectiveDateTime"])]
        return values[-1] > values[0] if question.head == "is_increasing" else values[-1] < values[0]
    # The corpus marks "Was she pregnant?" as a question of status too; only the present tense asks what is active.
    if ", status)" in question.form and question.text.lower().startswith(("is ", "are ", "does ", "do ")):
        return any(map(_is_active, gold))
    return True


def is_right(question, answer):
    """The answer has the form's type and the key's value, and rests on the annotators' resources."""
    gold = [resources()[one] for one in question.gold if one in resources()]
    evidence = [reference.rpartition("/")[2] for reference in answer["evidence"]]
    head = question.head
    if head == "delta" or head.startswith("is_"):
        return answer["value"] is _expected_truth(question, gold) and not set(evidence).isdisjoint(question.gold)
    if answer["type"] not in TYPES.get(head, {"quantity", "text", "list"}):
        return False
    if head in ("count", "trend", "lambda"):
        return set(evidence) == set(question.gold)
    if head == "time":
        return any(answer["value"] in _dates(one) for one in gold)
    values = [one["valueQuantity"]["value"] for one in gold if "valueQuantity" in one]
    return evidence[0] in question.gold or (head in ("max", "min") and answer["value"] in values)
