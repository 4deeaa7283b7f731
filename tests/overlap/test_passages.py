"""Codes that a note states in other words, and near misses. Model-labelled."""

import pytest
import simple_icd_10_cm as icd
from hypothesis import given, settings
from hypothesis import strategies as st

from fhirqa.notes.tokens import Lexer
from fhirqa.overlap.matching.meanings import Meaning
from fhirqa.overlap.matching.search import NoteIndex
from fhirqa.overlap.matching.wordings import wordings_of
from fhirqa.records.model.concept import Concept
from tests.overlap.builders import document, fact, run
from tests.records.builders import coded

STATED = [
    ("D49.512", "CT shows a solid mass in the upper pole of the left kidney."),
    ("C79.51", "There are metastases to two ribs."),
    ("K63.1", "We found a perforated ileum."),
    ("K83.8", "The common bile duct is dilated."),
    ("Z90.5", "Status post nephrectomy."),
    ("Z79.01", "Takes apixaban."),
    ("Z88.0", "He is allergic to amoxicillin."),
    ("H05.20", "Marked proptosis."),
    ("H35.61", "Several intraretinal hemorrhages in the right eye."),
    ("N13.6", "Drained for pionephrosis."),
    ("R59.0", "Adenopathy in the axilla."),
    ("I10", "PAST MEDICAL HISTORY:\nHypertension."),
    ("Z80.3", "Her mother had a carcinoma in one breast."),
    ("Pain of knee", "The knee has been very sore."),
    ("M25.562", "She came with pain and swelling of the left knee."),
    ("C79.51", "CT shows metastases in the liver, lungs and bones."),
    ("N50.82", "The scrotum is large, tender and red."),
    ("L03.115", "Cellulitis over the right shin."),
    ("C78.01", "Bilateral lung metastases."),
    ("H35.61", "Fundus: a hemorrhage on the retina OD."),
    ("Z68.34", "Obese (BMI 34.9 kg/m2)."),
    ("K83.8", "Dilated bile duct with a normal gallbladder."),
    ("Z68.1", "Body mass index of 17."),
    ("R40.241", "GCS 15 on arrival."),
    ("History of renal transplant", "She had a kidney transplant in 2010."),
    ("Awaiting transplantation of kidney", "Problems: awaiting transplantation of kidney."),
    ("Awaiting transplantation of kidney", "He is on the waiting list for a kidney transplant."),
    ("Suspected COVID-19", "Possible COVID-19."),
    ("Not in labor force", "Social: not in labor force."),
    ("R52", "She has knee pain."),
    ("C64.2", "CT shows a mass in the left kidney. Biopsy showed a carcinoma."),
    ("R10.33", "Periumbilical and hypogastric pain."),
    ("Stress", "Problems: asthma, stress."),
    ("H49.21", "Palsy of the right VI cranial nerve."),
    ("I61.8", "A spontaneous cerebral hematoma."),
    ("R19.03", "A mass in the right iliac fossa."),
    ("S42.20", "Proximal fracture of the humerus."),
    ("S42.40", "Distal fracture of the humerus."),
    ("S42.40", "Fracture of the distal humerus."),
    ("S52.50", "Distal radius fracture and proximal humerus fracture."),
]
NOT_STATED = [
    ("D49.512", "CT shows a solid mass in the upper pole of the right kidney."),
    ("D49.512", "The right kidney is large. A mass fills this kidney. The left lung is clear."),
    ("D49.512", "There is no solid mass in the upper pole of the left kidney."),
    ("D49.512", "The left kidney is without any mass."),
    ("D49.512", "A mass in the liver and a normal left kidney."),
    ("C79.51", "Rule out metastases to the ribs."),
    ("C79.51", "His father had metastases to two ribs."),
    ("K83.8", "The common bile duct is not dilated."),
    ("Z80.3", "She has a carcinoma in one breast."),
    ("I10", "Portal hypertension."),
    ("I10", "No history of hypertension."),
    ("I10", "Family history of hypertension."),
    ("R50.9", "Hay fever."),
    ("E11.9", "Diabetes insipidus."),
    ("E10.9", "Type 2 diabetes for 1 year."),
    ("E87.5", "Hypokalemia."),
    ("E43", "Mild protein-calorie malnutrition."),
    ("N17.9", "Chronic failure of both kidneys."),
    ("C61", "Due for prostate cancer screening."),
    ("C61", "A benign tumor of the prostate."),
    ("B19.10", "Hepatitis B vaccine given."),
    ("B19.10", "Hepatitis C."),
    ("F32.9", "A depressed skull fracture."),
    ("Z88.0", "Takes amoxicillin for an allergic cough."),
    ("Hypophosphatemia", "Hyperphosphatemia."),
    ("Pain of knee", "The pain is not in the knee."),
    ("K83.8", "The bile duct was dilated in her mother."),
    ("M25.562", "Chest pain and swelling of the left knee."),
    ("M25.562", "No pain or swelling of the left knee."),
    ("M25.562", "She denies pain and swelling of the left knee."),
    ("C79.51", "Metastases in the liver, and the bones are clear."),
    ("C79.51", "Metastases in the liver, bones normal."),
    ("C79.51", "Metastases in the liver, lungs and bones are clear."),
    ("L03.115", "Cellulitis over the left shin."),
    ("C78.00", "Metastases in the liver, lungs and bones are clear."),
    ("H35.61", "Fundus: a hemorrhage on the retina OS."),
    ("H53.40", "The visual fields are full."),
    ("K75.0", "An abscess was drained."),
    ("R32", "Fecal incontinence."),
    ("Z68.34", "BMI 24.9."),
    ("Z68.34", "Her mother has a BMI of 34."),
    ("R40.241", "GCS 8 on arrival."),
    ("Q78.2", "Osteoporosis."),
    ("Application of cast", "Removal of cast."),
    ("Z90.5", "Nephrectomy was recommended."),
    ("Z79.01", "He is allergic to warfarin."),
    ("Z79.82", "Avoid aspirin."),
    ("E16.2", "Takes oral hypoglycemics."),
    ("Z68.34", "Goal BMI 34."),
    ("C79.51", "Metastases to the liver sparing the bones."),
    ("R16.0", "Enlarged spleen with a normal liver."),
    ("N28.1", "Ovarian cyst below the left kidney."),
    ("Proctitis", "Anal pain."),
    ("History of renal transplant", "Awaiting transplantation of kidney."),
    ("History of renal transplant", "He is a candidate for a kidney transplant."),
    ("Awaiting transplantation of kidney", "History of renal transplant."),
    ("Colonoscopy declined", "Colonoscopy was done."),
    ("At risk for falls", "She had two falls."),
    ("C64.2", "CT shows a mass in the right kidney. Biopsy showed a carcinoma."),
    ("C64.2", "The left kidney is normal. Biopsy showed a carcinoma."),
    ("C64.2", "CT shows a stone in the left kidney. Biopsy showed a carcinoma of the colon."),
    ("D72.1", "Eosinophils 2%."),
    ("Stress", "We stress that she should rest."),
    ("Z13.31", "She has depression."),
    ("Depression", "Depression screening was done."),
    ("Fracture of wrist", "Wrist pain and ankle fracture."),
    ("Fracture of right wrist", "Left wrist fracture. The fracture of the wrist was cast."),
    ("H49.21", "Palsy of the right III cranial nerve."),
    ("H49.21", "Palsy of the left VI cranial nerve."),
    ("R19.03", "A mass in the left iliac fossa."),
    ("S42.40", "Proximal fracture of the humerus."),
    ("S42.40", "Proximal humerus fracture."),
    ("S42.40", "Fracture of the proximal humerus."),
    ("S42.20", "Distal fracture of the left humerus."),
    ("Fracture of distal humerus", "Fracture of the upper end of the humerus."),
]


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    resources = []
    for number, (code, note) in enumerate(STATED + NOT_STATED):
        is_icd = icd.is_valid_item(code)
        named = coded(code, "http://hl7.org/fhir/sid/icd-10-cm", display=icd.get_description(code)) if is_icd else code
        resources += [fact(named, of=number), document(note, of=number)]
    return run(tmp_path_factory.mktemp("passages"), resources, jobs=1)[1]


def own_rows(rows, case, side):
    patient = str((STATED + NOT_STATED).index(case))
    return [row for row in rows if (row["patient"], row["side"]) == (patient, side)]


@pytest.mark.parametrize("case", STATED + NOT_STATED, ids=" ".join)
def test_a_code_is_found_in_other_words_and_only_so(rows, case):
    (row,) = own_rows(rows, case, "coded")
    assert (row["matched"] == "true") == (case in STATED), (row["best_match_name"], row["similarity"])


def test_a_passage_is_shown_and_is_no_data_point(rows):
    case = "K83.8", "The common bile duct is dilated."
    assert own_rows(rows, case, "coded")[0]["best_match"] == "text|bile duct is dilated"
    assert not own_rows(rows, case, "text")


@settings(max_examples=150, deadline=None)
@given(st.lists(st.sampled_from([*"\n.,İ😀", ", ", "and", "pain", "knee", "left", "of", "in", "OS", "eye", "BMI 17"])))
def test_any_text_is_searched(pieces):
    text = " ".join(pieces)
    for name in ("Pain in left knee", "Pain", "Body mass index [BMI] 19.9 or less, adult"):
        code = Meaning("icd10|X", Concept(names=(name,)), frozenset({"icd10|X"}), "condition", "condition")
        for found in NoteIndex(Lexer(()).read(text)).find(wordings_of(code, ())):
            assert all(0 <= start < end <= len(text) for start, end in found.spans)
