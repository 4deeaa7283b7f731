"""How many plain questions are answered behind mocks of strict servers as they are from files.

    python -m benchmarks.strict_servers

The mocks follow public reports of these products. They are not the products.
"""

from collections import Counter
from copy import deepcopy

from benchmarks.servers import Loopback
from fhirqa import DataError, Engine, open_data
from fhirqa.records.demo import DEMO_NOW, demo_resources

QUESTIONS = [
    "What was her last A1c?",
    "How many A1c tests has she had?",
    "What was her highest weight?",
    "What was her last blood pressure?",
    "When was her last creatinine?",
    "Show her A1c over time",
    "Has her A1c ever been above 7?",
    "Is her last A1c above 9?",
    "What was her last potassium?",
    "What medications is she on?",
    "Is she on metformin?",
    "When was metformin first prescribed?",
    "What is her metformin dose?",
    "Is she still on lisinopril?",
    "Does she have diabetes?",
    "When was she diagnosed with diabetes?",
    "What are her active problems?",
    "Is she allergic to penicillin?",
    "What allergies does she have?",
    "When was her last flu shot?",
    "What vaccines has she had?",
    "When was her last visit?",
    "How many times was she admitted?",
    "What procedures has she had?",
    "How old is she?",
    "What was her lowest A1c?",
    # The chart has none of these.
    "Is she on warfarin?",
    "Does she have asthma?",
    "What was her last ferritin?",
    "Is she allergic to latex?",
]
# Parameters of which a search needs one, beside `patient`.
_EPIC = {"Observation": {"category", "code"}, "CarePlan": {"category"}}
_ATHENA = {**_EPIC, "MedicationRequest": {"intent"}}
_US_CORE = {
    "AllergyIntolerance": [{"clinical-status"}],
    "Condition": [{"category"}, {"clinical-status"}],
    "Goal": [{"lifecycle-status"}],
    "MedicationRequest": [{"intent"}, {"status"}],
    **{name: [{"category", "code"}, {"status"}] for name in ("Observation", "DiagnosticReport", "CarePlan")},
    **{name: [{"status"}] for name in ("Encounter", "Immunization", "Procedure", "Device")},
}


def _outcome(severity, code, number=""):
    issue = {"severity": severity, "code": code, "details": {"coding": [{"code": number}]}}
    return {"resourceType": "OperationOutcome", "issue": [issue]}


def _lacks(request, *demands):
    is_search = "/" not in request.path and request.path not in ("metadata", "Patient")
    return is_search and not all(one & request.query.keys() for one in ({"patient"}, *filter(None, demands)))


def epic(request, body):
    """Warns on every search, wants a category, and grants no statements or administrations."""
    if request.path in ("MedicationStatement", "MedicationAdministration"):
        return 403, b""
    if request.path.startswith("Location/"):
        return 500, {}
    if _lacks(request, _EPIC.get(request.path)):
        return 400, _outcome("fatal", "required", "59108")
    if body and "entry" in body:
        warnings = [("suppressed", "59204"), ("processing", "4119"), *[("processing", "4101")] * (not body["entry"])]
        body["entry"] += [{"resource": _outcome("warning", *one), "search": {"mode": "outcome"}} for one in warnings]
    return None


def athena(request, body):
    """Refuses with 403, knows two intents, and sends no total."""
    if request.path in ("MedicationStatement", "MedicationDispense") or _lacks(request, _ATHENA.get(request.path)):
        return 403, _outcome("fatal", "forbidden")
    if not set(request.query.get("intent", "order").split(",")) <= {"order", "plan"}:
        return 400, _outcome("fatal", "invalid")
    (body or {}).pop("total", None)
    return None


def us_core(request, body):
    """Demands every parameter that it may."""
    return (400, _outcome("error", "required")) if _lacks(request, *_US_CORE.get(request.path, ())) else None


SERVERS = {"Epic": epic, "athena": athena, "US Core": us_core}


def compare(spoil, questions=QUESTIONS, who="demo-1"):
    """For each question: right, declined or wrong, and the sentence."""
    engine, whole, verdicts = Engine(), open_data().chart(who), {}
    with Loopback(deepcopy(demo_resources()), page_size=50) as server:
        server.spoil = spoil
        for condition in server.by_type["Condition"].values():  # US Core requires one
            condition.setdefault("category", [{"coding": [{"code": "problem-list-item"}]}])
        chart = open_data(server.url).chart(who)
        for question in questions:
            expected = engine.ask(question, whole, DEMO_NOW)
            try:
                answer = engine.ask(question, chart, DEMO_NOW)
            except DataError as error:
                verdicts[question] = "declined", str(error)
                continue
            is_right = (answer.status, answer.value) == (expected.status, expected.value)
            verdicts[question] = "right" if is_right else "wrong", answer.text
    return verdicts


if __name__ == "__main__":
    for name, spoil in SERVERS.items():
        verdicts = compare(spoil)
        print(name, dict(Counter(verdict for verdict, _ in verdicts.values())))
        for question, (verdict, text) in verdicts.items():
            if verdict != "right":
                print(f"  {verdict}: {question} {text}")
