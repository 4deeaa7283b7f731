"""Accuracy of the starter model on the paper's FHIR questions: python -m benchmarks.accuracy [--errors]

Errors are listed for the development part only, so that the held-out third stays unseen.
"""

import argparse
import re
from collections import Counter, defaultdict
from functools import cache

from benchmarks import quehry
from fhirqa import Engine, open_data
from fhirqa.normalizer.models.encoder import load_encoder
from fhirqa.qa.training.results import wilson

# A visit of one of these classes is such a visit, whatever its type says.
CLASSES = {
    "emergency": "emergency room admission",
    "outpatient": "outpatient encounter",
    "ambulatory": "outpatient encounter",
    "inpatient": "inpatient encounter",
}


@cache
def holdings():
    """Each patient's concepts."""
    held = defaultdict(set)
    for resource in quehry.resources().values():
        patient = quehry.patient_of(resource)
        if patient and (concept := quehry.concept(resource)) and concept[2]:
            held[patient].add(concept)
        if patient and (words := CLASSES.get(str(resource.get("class")))):
            held[patient].add(("Encounter", "", words))
    return dict(sorted(held.items()))


def beginnings(text):
    return {word[:5] for word in re.findall(r"[a-z0-9]+", text.lower())} - {"of", "the", "for", "in", "to"}


def may_be_meant(question, gold, other):
    """A loose test, by words alone, that a record is what the question asks about or a kind of it."""
    same_drug = gold[0] == other[0] == "MedicationOrder" and ingredient(gold) == ingredient(other)
    return (
        other[1] == gold[1]
        or same_drug
        or any(beginnings(name) <= beginnings(other[2]) for name in (question.phrase, gold[2]))
    )


def ingredient(concept):
    return re.search(r"[a-z]{3,}", re.sub("actuat", "", concept[2].lower()))[0]


def neighbour_patient(question, gold):
    """A patient who lacks the concept and has the nearest other one, by the encoder's cosine."""
    lacking = {
        patient: held
        for patient, held in holdings().items()
        if not any(may_be_meant(question, gold, one) for one in held)
    }
    concepts = sorted(one for one in set().union(*lacking.values()) if one[1])
    if not concepts:
        return None
    vectors = load_encoder().encode([gold[2], *(concept[2] for concept in concepts)])
    nearest = concepts[int((vectors[1:] @ vectors[0]).argmax())]
    return next(patient for patient, held in lacking.items() if nearest in held)


def variant_patient(question, gold):
    """A patient who lacks the code, but has the same drug at another strength or the same name under another code."""
    for patient, held in holdings().items():
        if all(one[1] != gold[1] for one in held):
            for one in sorted(held):
                same_drug = (
                    one[0] == "MedicationOrder"
                    and "/ " not in one[2] + gold[2]
                    and ingredient(one) in question.phrase.lower()
                )
                if one[0] == gold[0] and (
                    same_drug
                    or (
                        one[0] == "Condition"
                        and beginnings(question.phrase) <= beginnings(one[2])
                        and gold[2] in one[2]
                    )
                ):
                    return patient
    return None


def outcome_of_absence(answer):
    if (answer["status"] == "answered" and answer["value"] not in (False, 0)) or (
        answer["evidence"] and answer["status"] == "answered"
    ):
        return "invented"
    return (
        "no record"
        if "no record" in answer["text"].lower() and answer["status"] in ("answered", "not_found")
        else "abstained"
    )


def outcomes(engine, data, question):
    """For each of the three trials: its name, the outcome, and the answer."""

    def ask(patient):
        return engine.ask(question.text, data.chart(patient), quehry.NOW["fhir"]).to_json()

    answer = ask(question.patient)
    verdict = (
        "abstained" if answer["status"] != "answered" else "right" if quehry.is_right(question, answer) else "wrong"
    )
    yield "own patient", verdict, answer
    gold = next((quehry.concept(quehry.resources()[one]) for one in question.gold if one in quehry.resources()), None)
    if gold and (patient := neighbour_patient(question, gold)):
        yield "nearest neighbour", outcome_of_absence(answer := ask(patient)), answer
    if gold and (patient := variant_patient(question, gold)):
        answer = ask(patient)
        yield "other strength or code", "found" if "|" in (answer["logical_form"] or "") else "missed", answer


def share(count, total):
    """With its 95% Wilson interval."""
    return "{} = {:.1%} ({:.1%} to {:.1%})".format(count, count / total, *wilson(count, total))


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument(
        "--errors", action="store_true", help="list the development part's errors, and skip the held-out part"
    )
    errors_only = options.parse_args().errors
    engine, data = Engine(), open_data(quehry.RECORDS)
    tallies = defaultdict(Counter)
    for question in quehry.questions():
        if errors_only and question.held_out:
            continue
        for trial, outcome, answer in outcomes(engine, data, question):
            tallies["held out" if question.held_out else "development", trial][outcome] += 1
            if errors_only and outcome not in ("right", "no record", "found"):
                print(
                    f"{trial}, {outcome}: {question.text} [{question.head}, {len(question.gold)}]\n    {answer['text']}"
                )
    for (part, trial), tally in sorted(tallies.items()):
        total = tally.total()
        print(
            f"{part}, {trial} ({total}): "
            + "; ".join(f"{name} {share(count, total)}" for name, count in tally.most_common())
        )


if __name__ == "__main__":
    main()
