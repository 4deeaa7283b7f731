import pytest

from fhirqa import Dataset, Engine, open_data
from fhirqa.records.demo import DEMO_NOW


@pytest.fixture(scope="session")
def ask():
    """Asks a demo patient."""
    engine, demo = Engine(), open_data()
    return lambda question, patient=1: engine.ask(question, demo.chart(f"demo-{patient}"), DEMO_NOW)


@pytest.fixture(scope="session")
def chart_of():
    """A chart from resources given as (type, name, other elements)."""
    name_keys = {
        "MedicationRequest": "medicationCodeableConcept",
        "Immunization": "vaccineCode",
        "CarePlan": "category",
    }

    def build(*records):
        resources = [
            {"resourceType": kind, "id": f"r{number}", "subject": {"reference": "Patient/p"}}
            | {name_keys.get(kind, "code"): {"text": name}}
            | elements
            for number, (kind, name, elements) in enumerate(records)
        ]
        return Dataset.from_resources([{"resourceType": "Patient", "id": "p"}, *resources]).chart()

    return build
