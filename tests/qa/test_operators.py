import re

import pytest

from benchmarks import quehry
from fhirqa import Dataset, Engine, FormError, open_data
from fhirqa.grammar.syntax import parse
from fhirqa.grammar.tree import Codes
from fhirqa.qa.execution.operators import OPERATORS
from fhirqa.qa.execution.operators.values import Scope
from fhirqa.qa.execution.timeframes import parse_now
from fhirqa.qa.execution.views import view_of
from fhirqa.qa.phrasing.answers import answer_to
from fhirqa.records.model.chart import EVERY_KIND

NOW = "2024-06-15T12:00:00Z"
K, GOUT, DRUG = (f"λx.has_concept(x, '{name}')" for name in ("potassium", "gout", "allopurinol"))
NOTHING, UNSURE = "λx.has_concept(x, 'stroke')", "λx.has_concept(x, 'ketones') ^ time_within(x, 'in 2020')"


def result(day, value, **more):
    normal = [{"low": {"value": 3.5}, "high": {"value": 5}}]
    amount = {"value": value, "unit": "mmol/L"}
    return (
        "Observation",
        "Potassium",
        {"effectiveDateTime": day, "valueQuantity": amount, "referenceRange": normal} | more,
    )


@pytest.fixture(scope="module")
def run(chart_of):
    order = {
        "status": "stopped",
        "statusReason": {"text": "Rash"},
        "authoredOn": "2021-03-01",
        "reasonCode": [{"text": "Gout"}],
        "requester": {"display": "Rheumatology"},
        "dosageInstruction": [{"text": "daily", "doseQuantity": {"value": 100, "unit": "mg"}}],
    }
    gout = {"onsetDateTime": "2021-03-01", "abatementDateTime": "2021-03-15", "bodySite": [{"text": "Left foot"}]}
    chart = chart_of(
        result("2020-01-01", 3.0),
        result("2022-01-01", 6.0, interpretation=[{"text": "HH"}]),
        result("2024-01-01", 4.5),
        ("Condition", "Gout", gout | {"severity": {"text": "Severe"}}),
        ("MedicationRequest", "Allopurinol", order),
        ("Observation", "Urine culture", {"valueString": "Positive"}),
        ("AllergyIntolerance", "Latex", {"reaction": [{"manifestation": [{"text": "Hives"}]}]}),
        ("Observation", "Smoking status", {"valueString": "Former smoker"}),
        ("Observation", "Ketones", {"valueString": "Large"}),
        ("FamilyMemberHistory", "", {"relationship": {"text": "mother"}, "condition": [{"code": {"text": "Asthma"}}]}),
    )
    return lambda form: Engine().run(form, chart, NOW)


FORMS = {
    f"latest({K})": 4.5,
    f"age_on(earliest({K}), 'on 2023-12-31')": 3,
    "affirms(latest(λx.has_concept(x, 'smoking status')), 'smoker')": False,
    "affirms(latest(λx.has_concept(x, 'smoking status')), 'ex-smoker')": True,
    "affirmed(latest(λx.has_concept(x, 'smoking status')), 'smoker')": True,
    "affirmed(latest(λx.has_concept(x, 'smoking status')), 'never smoked')": False,
    f"value(earliest({K}))": 3,
    f"max({K})": 6,
    f"min({K} ^ time_within(x, 'past 3 years'))": 4.5,
    f"count({K} ^ greater_than(x, '4.5 mEq/L'))": 1,
    f"count({K} ^ at_least(x, '4.5'))": 2,
    f"count({K} ^ less_than(x, '4.5'))": 1,
    f"count({K} ^ at_most(x, '4.5'))": 2,
    f"count({K} ^ between(x, '4', '5'))": 1,
    f"every({K} ^ greater_than(x, '4'))": False,
    f"every({K} ^ time_within(x, 'since 2021') ^ greater_than(x, '4'))": True,
    f"result(latest({K}))": 4.5,
    "reaction(latest(λx.of_kind(x, allergy)))": "Hives",
    f"sum({K})": 13.5,
    f"mean({K})": 4.5,
    f"trend({K})": [3, 6, 4.5],
    f"summary({K} ^ is_abnormal(x))": [3, 6],
    f"is_increasing({K})": True,
    f"is_decreasing({K})": False,
    f"is_high(max({K}))": True,
    f"is_low(latest({K}))": False,
    f"is_normal(latest({K}))": True,
    f"is_significant(max({K}))": True,
    f"time(max({K}))": "2022-01-01",
    f"time_since(latest({K}), days)": 166,
    f"end_time(latest({GOUT}))": "2021-03-15",
    f"duration(latest({GOUT}), weeks)": 2,
    f"time_since_end(latest({GOUT}), years)": 3.2526,
    f"location(latest({GOUT}))": "Left foot",
    f"status(latest({DRUG}))": "stopped",
    f"is_healed(latest({GOUT}))": True,
    f"is_serious(latest({GOUT}))": True,
    f"delta({GOUT} ^ at_location(x, 'right foot'))": False,
    f"delta({GOUT} ^ at_location(x, 'foot'))": True,
    f"exists({GOUT} ^ is_open(x))": False,
    f"delta({GOUT} ^ active_during(x, 'on 2021-03-10'))": True,
    f"delta({GOUT} ^ ended_within(x, 'in 2022'))": False,
    "delta(λx.has_concept(x, 'gout', status))": False,
    f"delta({DRUG} ^ is_current(x))": False,
    f"delta({DRUG} ^ has_dose(x, '0.1 g') ^ has_reason(x, 'gout'))": True,
    f"dose(latest({DRUG}))": 100,
    f"instructions(latest({DRUG}))": "daily",
    f"reason(latest({DRUG}))": "Gout",
    f"end_reason(latest({DRUG}))": "Rash",
    f"clinician(latest({DRUG}))": "Rheumatology",
    "count(λx.has_doctor(x, 'text|Rheumatology'))": 1,
    "count(λx.of_kind(x, observation))": 6,
    "is_positive(latest(λx.has_concept(x, 'urine culture')))": True,
    "is_negative(latest(λx.has_concept(x, 'urine culture')))": False,
    "is_large(latest(λx.has_concept(x, 'ketones')))": True,
    "delta(λx.has_concept(x, 'asthma'))": False,
    "delta(λx.has_family_history(x, 'asthma') ^ of_relative(x, parent))": True,
    # Any set can be filtered again.
    f"count(λx.among(x, last({K}, 2)) ^ less_than(x, '4'))": 0,
    f"count(λx.among(x, first({K}, 2)) ^ less_than(x, '4'))": 1,
    f"count(λx.among(x, last({NOTHING}, 2)) ^ less_than(x, '4'))": 0,
    f"every(λx.among(x, last({K}, 2)) ^ greater_than(x, '4'))": True,
    "every(λx.of_kind(x, observation) ^ has_concept(x, 'potassium'))": False,
    f"share(λx.among(x, last({K}, 2)) ^ is_high(x))": 50,
    f"count(λx.among(x, {UNSURE}))": "ambiguous",
    f"count(union({K} ^ is_high(x), {K} ^ greater_than(x, '4')))": 2,
    f"count({K} ^ equal_to(x, '6'))": 1,
    "count(λx.of_kind(x, observation) ^ other_than(x, 'potassium'))": 3,
    # And, or, not.
    f"{K} ^ either(greater_than(x, '5'), both(is_low(x), negation(time_within(x, 'in 2021'))))": [3, 6],
    f"{K} ^ either(greater_than(x, '5'), both(is_low(x), negation(time_within(x, 'in 2020'))))": [6],
    "count(λx.either(has_concept(x, 'gout'), has_concept(x, 'potassium')))": 4,
    f"either(exists({UNSURE}), exists({K}))": True,
    f"either(exists({UNSURE}), exists({NOTHING}))": "ambiguous",
    f"both(exists({UNSURE}), exists({NOTHING}))": False,
    f"negation(exists({UNSURE}))": "ambiguous",
    f"either(is_high(latest({NOTHING})), is_high(max({K})))": True,
    f"together(latest({K}), count({GOUT}))": [4.5, 1],
    f"together(latest({NOTHING}), last({K}, 2))": [6, 4.5],
    f"together(latest({NOTHING}), earliest({NOTHING}))": "not_found",
    # Numbers against limits and each other.
    f"is_above(count({K}), '3')": False,
    f"is_at_least(count({K}), '3')": True,
    f"is_below(mean({K}), '4.6 mEq/L')": True,
    f"is_at_most(latest({K}), '4')": False,
    f"is_exactly(duration(latest({GOUT})), '2 weeks')": True,
    f"is_between(median({K}), '4', '5')": True,
    f"is_above(mean({K}), '4 kg')": "unsupported",
    f"is_exactly(time_between(earliest({K}), latest({K})), '4 years')": True,
    f"is_exactly(time_between(earliest({K}), max({K})), '2 years')": True,
    f"is_greater(max({K}), latest({K}))": True,
    f"is_less(count({GOUT}), count({K}))": True,
    f"is_equal(mean({K}), latest({K}))": True,
    f"difference(latest({K}), earliest({K}))": 1.5,
    f"difference(count({K}), count({GOUT}))": -2,
    f"spread(max({K}), min({K}))": 3,
    f"change({K})": 1.5,
    f"fall(change(last({K}, 2)))": 1.5,
    f"median(first({K}, 2))": 4.5,
    # Choosing and naming.
    f"nth({K}, 2)": 6,
    f"nth_last({K}, 3)": 3,
    f"nth({K}, 4)": "not_found",
    f"only({K})": "ambiguous",
    f"time(first_max({K}))": "2022-01-01",
    f"time(first_min({K}))": "2020-01-01",
    f"times({K} ^ is_abnormal(x))": ["2020-01-01", "2022-01-01"],
    f"name(latest({GOUT}))": "Gout",
    "count_distinct(λx.of_kind(x, observation))": 4,
    f"closest({K}, latest({GOUT}))": 6,
    f"closest_to({K}, '2020-06-01')": 3,
    f"closest_to({K}, 'between 2020 and 2022')": "ambiguous",
    f"came_first(latest({K}), latest({GOUT}))": "Gout",
    f"came_last(latest({K}), latest({GOUT}))": "Potassium",
    f"came_first(latest({DRUG}), latest({GOUT}))": "ambiguous",
    f"time_between(latest({GOUT}), earliest({K}))": 425,
    f"time(ending(latest({GOUT})))": "2021-03-15",
    f"time_between(ending(latest({GOUT})), latest({GOUT}), weeks)": 2,
    f"sum_ordered({DRUG})": 100,
    f"is_above(total_duration(union({GOUT}, {DRUG})), '10 days')": True,
    f"is_above(total_duration(union({GOUT}, {DRUG})), '20 days')": "ambiguous",
}

STAYS, DRUGS = "λx.in_class(x, admission)", "λx.of_kind(x, prescription)"
FIRST, SECOND, LAST = f"earliest({STAYS})", f"nth({STAYS}, 2)", f"latest({STAYS})"
FEVER, URINE, CULTURES, HEPARIN = (
    f"λx.has_concept(x, 'text|{name}')" for name in ("Temperature", "Urine output", "Blood culture; Blood", "Heparin")
)
GERMS = f"λx.grew_in(x, {CULTURES})"


@pytest.fixture(scope="module")
def run_on_stays():
    """Three admissions in 2020: 1 to 11 January, 1 to 3 February, and 1 to 6 June, when the patient died."""

    def at(day, hour=12):
        return f"2020-{day}T{hour:02}:00:00Z"

    def stay(own, start, end, **hospitalization):
        times = {"start": at(start, 8), "end": at(end, 8)}
        kind = {"status": "finished", "class": {"code": "IMP"}, "hospitalization": hospitalization}
        return {"resourceType": "Encounter", "id": own, "period": times} | kind

    def observation(name, time, **more):
        return {"resourceType": "Observation", "code": {"text": name}, "effectiveDateTime": time} | more

    def measured(name, time, value, unit):
        return observation(name, time, valueQuantity={"value": value, "unit": unit})

    def order(name, start, end, **more):
        dosage = {"route": {"text": "IV"}, "timing": {"repeat": {"boundsPeriod": {"end": end}}}}
        drug = {"medicationCodeableConcept": {"text": name}, "status": "completed", "authoredOn": start}
        return {"resourceType": "MedicationRequest", "dosageInstruction": [dosage]} | drug | more

    def micro(own, name, time, members=(), **more):
        links = {"hasMember": [{"reference": f"Observation/{one}"} for one in members]}
        return observation(name, time, id=own, category=[{"text": "microbiology"}], **links, **more)

    def isolate(own, time, oxacillin):
        derived = {"derivedFrom": [{"reference": "Observation/culture"}]}
        tests = {"Oxacillin": oxacillin, "Vancomycin": "Susceptible"}
        yield micro(own, "Staphylococcus aureus", time, [own + drug for drug in tests], **derived)
        for drug, response in tests.items():
            yield micro(own + drug, drug, time, valueCodeableConcept={"text": response}, **derived)

    def trait(name, text):
        inner = [{"url": "text", "valueString": text}]
        return {"url": f"http://hl7.org/fhir/us/core/StructureDefinition/us-core-{name}", "extension": inner}

    blood = {"specimen": {"display": "Blood"}}
    records = [
        stay("a", "01-01", "01-11", admitSource={"text": "Clinic"}, dischargeDisposition={"text": "Home"}),
        stay("b", "02-01", "02-03") | {"priority": {"text": "urgent"}},
        stay("c", "06-01", "06-06"),
        measured("Temperature", at("01-02"), 39.1, "Cel"),
        measured("Temperature", at("01-10"), 37, "Cel"),
        measured("Temperature", at("01-20"), 38, "Cel"),
        measured("Temperature", at("06-02"), 37.5, "Cel"),
        measured("Urine output", at("01-02", 9), 300, "mL"),
        measured("Urine output", at("01-02", 15), 500, "mL"),
        measured("Urine output", at("01-03"), 400, "mL"),
        order("Heparin", at("01-01"), at("01-05"), reasonCode=[{"text": "Embolism"}]),
        order("Aspirin", at("01-04"), at("01-11", 6)),
        order("Morphine", at("02-01"), at("02-03")),
        order("Warfarin", at("02-02"), at("03-03"), category=[{"coding": [{"code": "discharge"}]}]),
        micro("sterile", "Blood culture", at("01-01"), valueString="No growth", **blood),
        micro("culture", "Blood culture", at("01-02"), ["mrsa"], **blood),
        micro("spoilt", "Blood culture", at("01-01", 13), ["none"], **blood),
        micro("none", "CANCELLED", at("01-01", 13), derivedFrom=[{"reference": "Observation/spoilt"}]),
        micro("later", "Blood culture", at("06-02"), ["mssa"], **blood),
        *isolate("mrsa", at("01-02"), "Resistant"),
        *isolate("mssa", at("06-02"), "Susceptible"),
    ]
    patient = {"resourceType": "Patient", "id": "p", "birthDate": "1970-01-10", "deceasedDateTime": "2020-06-06"}
    patient["extension"] = [trait("race", "White"), trait("ethnicity", "Hispanic or Latino")]
    owned = ({"id": f"r{n}", "subject": {"reference": "Patient/p"}} | one for n, one in enumerate(records))
    chart = Dataset.from_resources([patient, *owned]).chart()
    return lambda form: Engine().run(form, chart, NOW)


STAY_FORMS = {
    "latest(λx.has_concept(x, 'race'))": "White",
    "latest(λx.has_concept(x, 'ethnicity'))": "Hispanic or Latino",
    f"admission_source({FIRST})": "Clinic",
    f"discharge_destination({FIRST})": "Home",
    f"admission_type({SECOND})": "inpatient, urgent",
    f"duration(longest({STAYS}))": 10,
    f"duration(shortest({STAYS}), hours)": 48,
    f"total_duration({STAYS})": 17,
    f"durations({STAYS})": [10, 2, 5],
    f"went_to({FIRST}, 'home')": True,
    f"coded_in({FIRST}, 'icd')": False,
    f"went_to({FIRST}, 'hospice')": False,
    f"mean_duration(last({STAYS}, 2))": 3.5,
    f"total_duration({HEPARIN})": 4,
    f"count({STAYS} ^ longer_than(x, '5 days'))": 1,
    f"count({STAYS} ^ lasts_at_least(x, '5 days'))": 2,
    f"count({STAYS} ^ shorter_than(x, '5 days'))": 1,
    f"count({STAYS} ^ lasts_at_most(x, '5 days'))": 2,
    f"difference(duration({FIRST}), duration({LAST}))": -5,
    f"in_unit(duration({SECOND}), hours)": 48,
    f"count({STAYS} ^ is_readmission(x))": 2,
    f"times({STAYS} ^ is_readmission(x, '30 days'))": ["2020-02-01T08:00:00Z"],
    f"times({STAYS} ^ ended_in_death(x))": ["2020-06-01T08:00:00Z"],
    f"age_at({FIRST})": 49,
    f"age_at(ending({FIRST}))": 50,
    f"count({FEVER} ^ before_age(x, 50))": 1,
    f"count({FEVER} ^ from_age(x, 50))": 3,
    # Landmarks.
    f"{FEVER} ^ during(x, {FIRST})": [39.1, 37],
    f"{FEVER} ^ during(x, each({STAYS}))": [39.1, 37, 37.5],
    f"{FEVER} ^ during_any(x, {STAYS})": [39.1, 37, 37.5],
    f"{FEVER} ^ during(x, latest({HEPARIN}))": [39.1],
    f"{FEVER} ^ same_stay(x, latest({HEPARIN}))": [39.1, 37],
    f"{FEVER} ^ before(x, {SECOND}) ^ after_end(x, {FIRST})": [38],
    f"{FEVER} ^ after(x, {SECOND}) ^ before_end(x, {LAST})": [37.5],
    f"{FEVER} ^ soon_after(x, ending({FIRST}), '30 days')": [38],
    f"{FEVER} ^ soon_after(x, each({STAYS}), '2 days')": [39.1, 37.5],
    f"{FEVER} ^ soon_before(x, ending(each({STAYS})), '1 day')": [37],
    f"{FEVER} ^ near(x, ending({FIRST}), '2 days')": [37],
    f"{FEVER} ^ long_after(x, {FIRST}, '10 days')": [38, 37.5],
    f"{FEVER} ^ long_before(x, {SECOND}, '3 weeks')": [39.1, 37],
    f"{FEVER} ^ same_day(x, each({CULTURES}))": [39.1, 37.5],
    f"count({STAYS} ^ soon_after(x, ending(each({STAYS})), '30 days'))": 1,
    f"closest({FEVER}, ending({FIRST}))": 37,
    f"{DRUGS} ^ active_at(x, max({FEVER}))": ["Heparin"],
    f"{DRUGS} ^ active_while(x, latest({HEPARIN}))": ["Aspirin"],
    f"{DRUGS} ^ at_discharge(x, {FIRST})": ["Aspirin"],
    f"{DRUGS} ^ at_discharge(x, {SECOND})": ["Warfarin"],
    f"{DRUGS} ^ has_reason(x, 'embolism')": ["Heparin"],
    f"count({DRUGS} ^ has_reason(x, 'embolism'))": "ambiguous",
    f"count({DRUGS} ^ has_route(x, 'intravenous'))": 4,
    f"route(latest({HEPARIN}))": "IV",
    # A difference of temperatures has no offset.
    f"in_unit(spread(max({FEVER}), min({FEVER})), 'F')": 3.78,
    f"in_unit(min({FEVER}), 'F')": 98.6,
    f"in_unit(trend(first({FEVER}, 2)), 'F')": [102.38, 98.6],
    f"is_above(fall(change({FEVER})), '2 F')": True,
    f"is_above(fall(change({FEVER})), '2')": False,
    f"is_above(mean({FEVER}), '100')": True,
    # Periods.
    f"by_period({URINE}, sum, day)": [800, 400],
    f"time(max(periods({URINE}, sum, day)))": "2020-01-02",
    f"mean(periods({URINE}, sum, day))": 600,
    f"count(λx.among(x, periods({URINE}, sum, day)) ^ less_than(x, '500 mL'))": 1,
    f"periods({FEVER}, median, month)": [38, 37.5],
    f"{FEVER} ^ during(x, max(periods({URINE}, count, day)))": [39.1],
    # Cultures.
    f"specimen(latest({CULTURES}))": "Blood",
    f"grew(earliest({CULTURES}))": False,
    f"count({CULTURES} ^ has_growth(x))": 2,
    f"time(earliest({CULTURES} ^ is_positive(x)))": "2020-01-02T12:00:00Z",
    f"organism(each({CULTURES}))": "Staphylococcus aureus",
    f"count({GERMS})": 2,
    f"count({CULTURES} ^ tested_against(x, 'oxacillin'))": 2,
    f"is_resistant(earliest({GERMS}), 'oxacillin')": True,
    f"is_susceptible(latest({CULTURES}), 'Vancocin')": True,
    f"is_resistant(each({GERMS}), 'oxacillin')": "ambiguous",
    f"is_resistant(latest({GERMS}), 'gentamicin')": "ambiguous",
    f"susceptibility(earliest({GERMS}))": ["Resistant", "Susceptible"],
    f"susceptibility(each({CULTURES}), 'oxacillin')": ["Susceptible", "Resistant"],
    f"resistances(earliest({GERMS}))": ["Oxacillin"],
    f"resistances(latest({GERMS}))": [],
    f"sensitivities(latest({CULTURES}))": ["Oxacillin", "Vancomycin"],
}


def plain(answer):
    if answer.status != "answered":
        return answer.status
    return [item.value for item in answer.value] if answer.type == "list" else answer.value


@pytest.mark.parametrize(("form", "expected"), FORMS.items())
def test_form(run, form, expected):
    found = plain(answer := run(form))
    assert (found, isinstance(found, bool)) == (expected, isinstance(expected, bool)), answer.text


@pytest.mark.parametrize(("form", "expected"), STAY_FORMS.items())
def test_form_on_stays(run_on_stays, form, expected):
    found = plain(answer := run_on_stays(form))
    assert (found, isinstance(found, bool)) == (expected, isinstance(expected, bool)), answer.text


def test_every_operator_is_tested():
    names = {name for form in (*FORMS, *STAY_FORMS) for name in re.findall(r"(\w+)\(", form)}
    tested = {OPERATORS[name].function for name in names}
    assert [name for name, operator in OPERATORS.items() if operator.function not in tested] == []


@pytest.mark.parametrize(
    ("form", "text"),
    [
        (
            f"count(λx.among(x, last({K}, 2)) ^ greater_than(x, '8'))",
            "None of the last 2 results for Potassium is above 8 mmol/L: "
            "4.5 mmol/L on 2024-01-01; 6 mmol/L on 2022-01-01.",
        ),
        (f"count({K} ^ is_low(x))", "There is 1 low result for Potassium, out of 3 in all: 3 mmol/L on 2020-01-01."),
        (f"last({K}, 2)", "The last 2 results for Potassium are 4.5 mmol/L on 2024-01-01; 6 mmol/L on 2022-01-01."),
        (f"exists({NOTHING})", "No record of stroke."),
        (f"negation(exists({NOTHING}))", "Yes: there is no record of stroke."),
        ("latest(λx.has_concept(x, 'ketones'))", 'The undated result of "Ketones" was Large.'),
    ],
)
def test_sentence(run, form, text):
    assert run(form).text == text


@pytest.mark.parametrize(
    ("form", "kind"),
    [
        (f"count_distinct({K})", "count"),
        (f"max(periods({K}, count, year))", "count"),
        (f"difference(count({K}), count({GOUT}))", "count"),
        (f"name(latest({K}))", "text"),
        (f"times({K})", "list"),
        (f"in_unit(duration(latest({GOUT})), weeks)", "duration"),
    ],
)
def test_the_answer_is_of_the_sort_asked_for(run, form, kind):
    assert run(form).type == kind


def test_derived_records_give_the_charts_own_as_evidence(run_on_stays):
    assert len(run_on_stays(f"max(periods({URINE}, sum, day))").evidence) == 2
    assert run_on_stays(f"time(ending({FIRST}))").evidence == ("Encounter/a",)


def test_the_sentence_says_how_drugs_at_discharge_were_found(run_on_stays):
    assert "running on the last day" in run_on_stays(f"{DRUGS} ^ at_discharge(x, {FIRST})").text
    assert "marked as for discharge" in run_on_stays(f"{DRUGS} ^ at_discharge(x, {SECOND})").text


def test_each_concept_goes_by_the_questions_words(chart_of):
    now = parse_now(NOW)
    view = view_of(chart_of(result("2020", 4)).section(EVERY_KIND), now)
    form = parse("either(exists(λx.has_concept(x, 'cva')), exists(λx.has_concept(x, 'mi')))")
    labels = {parse("'cva'"): "a stroke", parse("'mi'"): "a heart attack"}
    answer = answer_to(form, Scope(view.index, now, lambda _: frozenset(), labels))
    assert answer.text == "No record of a stroke. No record of a heart attack."


@pytest.mark.parametrize(
    "form",
    [
        f"either(count({K}), exists({K}))",
        f"{K} ^ either(is_low(x), count({K}))",
        f"{K} ^ before(x, x)",
        f"fall(mean({K}))",
        f"periods({K}, sum, fortnight)",
        f"is_above({K}, '3')",
    ],
)
def test_a_form_that_means_nothing_is_refused(run, form):
    with pytest.raises(FormError):
        run(form)


def test_race_in_dstu2():
    race = {"url": "http://hl7.org/fhir/StructureDefinition/us-core-race"}
    race["valueCodeableConcept"] = {"coding": [{"code": "2028-9", "display": "Asian"}], "text": "race"}
    chart = Dataset.from_resources([{"resourceType": "Patient", "id": "p", "extension": [race]}]).chart()
    assert Engine().run("latest(λx.has_concept(x, 'race'))", chart).value == "Asian"


def test_a_code_system_that_the_chart_does_not_use_gives_no_answer(run):
    answer = run("delta(λx.has_concept(x, C0018099))")
    assert (answer.status, answer.value) == ("unsupported", None)
    assert "not coded in umls" in answer.text


def test_a_simple_form_cannot_run(run):
    with pytest.raises(FormError, match="names no concept"):
        run("max(lambda(concept))")


def test_every_published_icu_form_executes(shared):
    data, questions = open_data(quehry.RECORDS), quehry.questions("icu")
    statuses = [Engine().run(one.form, data.chart(one.patient), quehry.NOW["icu"]).status for one in questions]
    assert statuses.count("answered") > len(questions) / 2
    assert "unsupported" not in statuses


def test_published_fhir_forms_give_the_published_answers(shared):
    """The dump has no CUIs, so each takes the code of its answer, as in the paper."""
    data, right = open_data(quehry.RECORDS), []
    for question in quehry.questions():
        chart = data.chart(question.patient)
        gold = [one for one in chart.events if one.reference.partition("/")[2] in question.gold]
        named = [one for one in gold if one.concept.name.lower().startswith(question.phrase.lower())] or gold
        codes = str(Codes(frozenset(one.concept.text_code for one in named)))
        form = re.sub(r"\b\d{7}\b", lambda _, codes=codes: codes, question.form)
        answer = Engine().run(form, chart, quehry.NOW["fhir"])
        right.append(answer.status == "answered" and quehry.is_right(question, answer.to_json()))
    assert sum(right) / len(right) > 0.9
