import pytest

from fhirqa.normalizer.linking.catalogue import Catalogue, Entry
from fhirqa.normalizer.linking.verify import Phrase, Verdict
from fhirqa.normalizer.text.words import words
from fhirqa.records.model.concept import Concept

# Each row is "domain | phrase | record".
LINKED = {
    "abbreviation": """
        condition | HTN | Essential hypertension
        condition | AECOPD | Chronic obstructive pulmonary disease with (acute) exacerbation
        condition | breast ca | Malignant neoplasm of breast
        observation | A1c | Hemoglobin A1c/Hemoglobin.total in Blood
        observation | QTc | Q-T interval corrected
        observation | ANC | Neutrophils [#/volume] in Blood by Automated count
        observation | PaO2 | Oxygen [Partial pressure] in Arterial blood
        report | CXRs | XR Chest 2 Views
        procedure | EKG | Electrocardiographic procedure
        encounter | ICU | Admission to intensive care unit""",
    "lay name": """
        condition | heart attack | Myocardial infarction
        condition | broken collarbone | Fracture of clavicle
        condition | cirrhotic | Cirrhosis of liver
        observation | blood sugar | Glucose [Mass/volume] in Blood
        observation | pregnancy test | Choriogonadotropin (pregnancy test) [Presence] in Urine
        report | echo | US Heart Transthoracic
        report | knee MRI | MR Knee - left WO contrast
        report | CT without contrast | CT Head WO contrast
        report | MRI with contrast | MR Brain WO and W contrast IV
        medication | iron pills | Ferrous sulfate 325 MG Oral Tablet
        immunization | flu shot | Influenza, seasonal, injectable, preservative free
        allergy | IV dye | Allergy to iodinated contrast media""",
    "brand": """
        medication | Lasix | Furosemide 20 MG Oral Tablet
        medication | Feosol | Ferrous sulfate 325 MG Oral Tablet
        medication | atorvastatin | Lipitor 40 MG Oral Tablet
        medication | Depo-Provera | Medroxyprogesterone acetate 150 MG/ML Injection
        immunization | Twinrix | Hep A-Hep B
        immunization | Spikevax | COVID-19, mRNA, LNP-S, PF, 100 mcg/0.5 mL dose
        device | Foley | Indwelling urinary catheter""",
    "kind": """
        condition | cancer | Non-small cell lung cancer
        condition | collapsed lung | Pneumothorax
        medication | blood thinner | Warfarin Sodium 5 MG Oral Tablet
        medication | acetaminophen | Acetaminophen 325 MG / Oxycodone Hydrochloride 5 MG Oral Tablet
        procedure | heart surgery | Coronary artery bypass grafting
        immunization | hep A | Hep A-Hep B
        immunization | polio | DTaP-Hep B-IPV
        allergy | penicillin | Allergy to amoxicillin""",
    "other strength": """
        medication | lisinopril | Lisinopril 10 MG Oral Tablet
        medication | lisinopril | Lisinopril 40 MG Oral Tablet
        medication | metformin | 24 HR Metformin hydrochloride 500 MG Extended Release Oral Tablet""",
}
APART = {
    "side": """
        condition | left wrist fracture | Fracture of right wrist
        procedure | right knee replacement | Total replacement of left knee""",
    "type number": """
        condition | type 1 diabetes | Diabetes mellitus type 2
        condition | CKD stage 3 | Chronic kidney disease stage 4
        immunization | hep A | Hep B, adult
        immunization | hep B | Hep A, adult""",
    "specimen": """
        observation | glucose | Glucose [Mass/volume] in Urine by Test strip
        observation | urine sodium | Sodium [Moles/volume] in Serum or Plasma""",
    "opposite prefix": """
        condition | hypothyroidism | Hyperthyroidism
        condition | hypotensive | Hypertension
        condition | diabetes | Prediabetes
        condition | small cell lung cancer | Non-small cell lung cancer
        report | CT with contrast | CT Head WO contrast""",
    "look-alike drug": """
        medication | hydroxyzine | Hydralazine Hydrochloride 25 MG Oral Tablet
        medication | prednisone | Prednisolone 5 MG Oral Tablet
        medication | ferrous gluconate | Ferrous sulfate 325 MG Oral Tablet
        medication | potassium | Losartan potassium 50 MG Oral Tablet
        medication | docusate | Senna 8.6 MG Oral Tablet
        immunization | Shingrix | zoster vaccine, live
        immunization | IPV | poliovirus vaccine, live, oral
        immunization | Gardasil | HPV, bivalent
        immunization | Moderna | COVID-19, mRNA, LNP-S, PF, 30 mcg/0.3 mL dose""",
    "sibling test": """
        observation | hemoglobin | Hemoglobin A1c/Hemoglobin.total in Blood
        observation | LDL | Cholesterol in HDL [Mass/volume] in Serum or Plasma
        observation | ANC | Neutrophils/100 leukocytes in Blood
        observation | bicarb | Carbon dioxide [Partial pressure] in Arterial blood
        observation | O2 sat | Oxygen [Partial pressure] in Arterial blood
        observation | urine creatinine | Albumin/Creatinine [Mass Ratio] in Urine
        observation | protein | Protein S
        report | hemoglobin | Hemoglobin A1c/Hemoglobin.total in Blood
        medication | vanco level | Vancomycin 1 g Injection
        report | brain MRI | MR Knee - left WO contrast""",
    "shared word": """
        condition | hypertension | Pulmonary hypertension
        condition | stroke | Heat stroke
        condition | breast cancer | Family history of breast cancer
        report | ultrasound | US standard certificate of death""",
}
DOUBTFUL = {
    "record is wider": """
        condition | stomach ulcer | Peptic ulcer
        allergy | walnuts | Allergy to tree nut
        encounter | MICU | Admission to intensive care unit
        procedure | invasive ventilation | Mechanical ventilation""",
}


def rows(table):
    return pytest.mark.parametrize(
        ("domain", "phrase", "record"),
        [
            pytest.param(*row.strip().split(" | "), id=f"{reason}: {row.strip()}")
            for reason, text in table.items()
            for row in text.strip().splitlines()
        ],
    )


def verdict(domain, phrase, record, codes=()):
    links = Catalogue([Entry(Concept(codes, (record,)), domain)]).link(Phrase(words(phrase)))
    return links[0].verdict if links else Verdict.UNRELATED


@rows(LINKED)
def test_links(domain, phrase, record):
    assert verdict(domain, phrase, record) >= Verdict.CONTAINS


@rows(APART)
def test_does_not_link(domain, phrase, record):
    assert verdict(domain, phrase, record) <= Verdict.DOUBTFUL


@rows(DOUBTFUL)
def test_is_neither_linked_nor_ruled_out(domain, phrase, record):
    assert verdict(domain, phrase, record) is Verdict.DOUBTFUL


def test_a_history_of_the_thing_is_past():
    assert verdict("condition", "heart attack", "History of myocardial infarction") is Verdict.PAST


def test_a_code_settles_what_the_name_leaves_open():
    assert verdict("condition", "type 2 diabetes", "Diabetes") is Verdict.DOUBTFUL
    assert verdict("condition", "type 2 diabetes", "Diabetes", ("snomed|44054006",)) >= Verdict.KIND


def linked(phrase, *entries):
    """The names of the entries that answer for the phrase."""
    links = Catalogue(entries).link(Phrase(words(phrase)))
    return [" ".join((one.entry.concept.name, *one.entry.concept.qualifiers)) for one in links if one.verdict >= 4]


def result(name, qualifier):
    return Entry(Concept(names=(name,), qualifiers=(qualifier,)), "observation")


RESULTS = [
    *(result(name, "Blood") for name in ("White Blood Cells", "Bilirubin, Total", "Bilirubin, Direct", "pH", "H")),
    *(result(name, "Urine") for name in ("WBC", "Bilirubin", "pH", "Ketone", "Glucose", "Magnesium, Urine")),
    result("Glucose, Pleural", "Pleural"),
    result("Macrophages", "Pleural"),
    result("pH", "Other Body Fluid"),
    result("Vancomycin", "Blood"),
    result("VANCOMYCIN", "susceptibility"),
    *(result(name, "output") for name in ("Foley", "Void", "Chest Tube #1", "GU Irrigant/Urine Volume Out")),
]


@pytest.mark.parametrize(
    ("phrase", "expected"),
    [
        ("WBC", ["White Blood Cells Blood"]),
        ("urine WBC", ["WBC Urine"]),
        ("bilirubin", ["Bilirubin, Total Blood"]),
        ("pH", ["pH Blood"]),
        ("glucose", []),
        ("mag", []),
        ("urine magnesium", ["Magnesium, Urine Urine"]),
        ("pleural fluid glucose", ["Glucose, Pleural Pleural"]),
        ("ketones", ["Ketone Urine"]),
        ("macrophages", ["Macrophages Pleural"]),
        ("vanco level", ["Vancomycin Blood"]),
        ("vanc trough", ["Vancomycin Blood"]),
        ("vanco sensitivity", ["VANCOMYCIN susceptibility"]),
        ("UOP", ["Foley output", "Void output"]),
        ("drain output", ["Chest Tube #1 output"]),
        ("H/H", []),
    ],
)
def test_a_test_is_of_its_usual_specimen_and_sort(phrase, expected):
    assert linked(phrase, *RESULTS) == expected


def test_a_substitute_answers_only_where_the_thing_is_absent():
    assert linked("BNP", result("NTproBNP", "Blood")) == ["NTproBNP Blood"]
    assert linked("BNP", result("NTproBNP", "Blood"), result("BNP", "Blood")) == ["BNP Blood"]
    assert linked("vanc trough", result("Vancomycin peak", "Blood")) == []


@pytest.mark.parametrize(
    ("domain", "phrase", "code"),
    [
        ("condition", "diabetes", "icd10|E11.621"),
        ("condition", "foot ulcer", "icd10|E11.621"),
        ("condition", "CKD", "icd10|I13.0"),
        ("condition", "heart failure", "icd10|I13.0"),
        ("condition", "type 2 diabetes", "icd9|250.60"),
        ("condition", "code status", "icd10|Z66"),
        ("condition", "E11.9", "icd10|E119"),
        ("condition", "ICD-10 E11", "icd10|E11.9"),
        ("observation", "LOINC 4548-4", "loinc|4548-4"),
        ("procedure", "bronched", "urn:local:procedure-icd10|0B9B8ZX"),
        ("procedure", "a-line", "urn:local:procedure-icd9|3891"),
        ("procedure", "colon cancer screening", "snomed|73761001"),
    ],
)
def test_a_record_is_found_by_its_code(domain, phrase, code):
    assert verdict(domain, phrase, "Entry 7", (code,)) >= Verdict.KIND


def test_a_local_code_may_be_a_drugs_name():
    assert linked("parenteral nutrition", Entry(Concept(("urn:orders|TPN",)), "medication")) == ["urn:orders|TPN"]


def test_a_vaccine_that_was_ordered_as_a_drug_is_not_its_disease():
    assert verdict("medication", "pneumonia shot", "Pneumococcal 23-valent polysaccharide vaccine") >= Verdict.KIND
    assert verdict("medication", "pneumonia", "Pneumococcal 23-valent polysaccharide vaccine") <= Verdict.DIFFERENT
