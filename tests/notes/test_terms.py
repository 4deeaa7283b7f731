import shutil
from pathlib import Path
from unicodedata import normalize

import pytest

from fhirqa import package_data
from fhirqa.errors import DataError
from fhirqa.normalizer.text.words import fold
from fhirqa.normalizer.vocabulary import loading
from fhirqa.normalizer.vocabulary.compiled import Domain, Sense, Vocabulary
from fhirqa.notes.extraction import Extractor, rule_sets

TERMS = """pain; chest pain; anemia; tumor; wrist fracture; kidney failure; vomiting; diabetes; type 2 diabetes;
breast cancer;
ovarian cancer; hepatitis; hepatitis A; hepatitis C; achondrogenesis type 2; Guillain-Barre syndrome;
left to right shunt; ALL; AIDS; HTN; UTI; chronic kidney disease; metastasis;
multiple sclerosis=MS; mitral stenosis=MS; fractuur; Ménière disease; 糖尿病; CYSTIC FIBROSIS; ASTHMA; disease"""


@pytest.fixture(scope="module")
def find():
    names = (tuple(term.strip().split("=")) for term in TERMS.split(";"))
    extractor = Extractor(
        [Vocabulary.compile(Sense("s", n[0], Domain.CONDITION, n) for n in names)], rule_sets(None, ())
    )
    return lambda text: [(text[one.start : one.end], one.sense.code) for one in extractor.extract(text)]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("Chest pains", "chest pain"),
        ("pain in the chest", "chest pain"),
        ("chest\npain", None),
        ("anaemia", "anemia"),
        ("tumours", "tumor"),
        ("metastases", "metastasis"),
        ("vomited", "vomiting"),
        ("renal failure", "kidney failure"),
        ("fracture of the left wrist", "wrist fracture"),
        ("diabetes, type II", "type 2 diabetes"),
        ("hepatitis A", "hepatitis A"),
        ("left-to-right shunt", "left to right shunt"),
        ("achondrogenesis II", "achondrogenesis type 2"),
        ("Guillain-Barré", "Guillain-Barre syndrome"),
        ("anemic", "anemia"),
        ("ALL", "ALL"),
        ("UTIs", "UTI"),
        ("htn", "HTN"),
        ("fracturen", "fractuur"),
        ("Meniere's disease", "Ménière disease"),
        ("糖尿病", "糖尿病"),
        ("cystic fibrosis", "CYSTIC FIBROSIS"),
        ("asthma", "ASTHMA"),
    ],
)
def test_variants(find, text, code):
    assert find(f"😀 {text}.") == ([(text, code)] if code else [("pain", "pain")])


@pytest.mark.parametrize(
    "text",
    ["all is well", "hearing aids", "ALL QUESTIONS ANSWERED", "right to left shunt", "kidney. Failure", "a disease"],
)
def test_what_is_no_mention(find, text):
    assert find(text) == []


def test_words_that_share_a_term(find):
    assert find("breast and ovarian cancer") == [("breast", "breast cancer"), ("ovarian cancer", "ovarian cancer")]
    assert [code for _, code in find("hepatitis A and C")] == ["hepatitis A", "hepatitis C"]
    assert [code for _, code in find("cancer of the breast and ovary.")] == ["breast cancer", "ovarian cancer"]
    assert [code for _, code in find("cancer of the breast and ovary is normal")] == ["breast cancer"]
    assert find("tumor markers") == []
    assert find("sore chest, pain") == [("pain", "pain")]


def test_a_note_defines_its_abbreviations(find):
    assert [code for _, code in find("Chronic kidney disease (CKD). CKD is stable.")] == ["chronic kidney disease"] * 3
    assert find("Morphine sulfate (MS). MS was given.") == []
    assert find("Mitral stenosis. The MS is mild.")[1] == ("MS", "mitral stenosis")


def test_the_default_has_every_domain_and_unlisted_words(extractor):
    found = extractor.extract(
        "Took Lasix for Kawasaki disease; HbA1c, colonoscopy, macroglossia, then a sphenoidotomy."
    )
    assert [(one.sense.name.lower()[:12], one.sense.domain) for one in found] == [
        ("furosemide", "drug"),
        ("mucocutaneou", "condition"),
        ("hemoglobin a", "measurement"),
        ("colonoscopy", "procedure"),
        ("macroglossia", "condition"),
        ("sphenoidotom", "procedure"),
    ]
    assert extractor.extract("We ordered and collected what the lateral spine view created.") == []


def conso(cui, language, name, suppress="N"):
    return f"{cui}|{language}|P|L1|PF|S1|Y|A1||||MSH|MH|D1|{name}|0|{suppress}||\n"


FILES = {
    "table": {"terms.csv": "System;Code;Term;Domain\ns;7;gout;diagnosis\ns;7;jicht;\n"},
    "obo": {
        "terms.obo": 'format-version: 1.2\n\n[Term]\nid: MONDO:7\nname: gout\nsynonym: "jicht" EXACT []\n'
        'synonym: "toe" RELATED []\n\n[Term]\nid: MONDO:8\nname: toe\nis_obsolete: true\n'
    },
    "umls": {
        "MRCONSO.RRF": conso("C7", "DUT", "jicht")
        + conso("C7", "ENG", "gout")
        + conso("C7", "ENG", "toe", "O")
        + conso("C8", "ENG", "toe"),
        "MRSTY.RRF": "C7|T047|B|Disease or Syndrome|AT1||\nC8|T023|A|Body Part|AT2||\n",
    },
    "athena": {
        "CONCEPT.csv": "concept_id\tconcept_name\tdomain_id\tvocabulary_id\tconcept_code\tinvalid_reason\n"
        '1\tgout\tCondition\tSNOMED\t7\t\n2\t"big toe\tSpec Anatomic Site\tSNOMED\t8\t\n'
        "3\ttoe\tCondition\tSNOMED\t9\tD\n",
        "CONCEPT_SYNONYM.csv": "concept_id\tconcept_synonym_name\tlanguage_concept_id\n1\tjicht\t0\n",
    },
}


def written(folder, files):
    for name, content in files.items():
        (folder / name).write_text(content)
    return folder / next(iter(files))


@pytest.mark.parametrize(
    ("kind", "code"), [("table", "s|7"), ("obo", "mondo|MONDO:7"), ("umls", "umls|C7"), ("athena", "snomed|7")]
)
def test_formats(tmp_path, cache, kind, code):
    extractor = Extractor.load([written(tmp_path, FILES[kind])])
    found = extractor.extract("jicht, gout, toe, fever")
    assert [(one.sense.id, one.sense.name, one.sense.domain) for one in found] == [(code, "gout", "condition")] * 2
    assert bool(extractor.skipped) == (kind != "table")


def test_umls_in_one_language(tmp_path, cache):
    written(tmp_path, FILES["umls"])
    assert [one.start for one in Extractor.load([tmp_path], "nl").extract("gout, jicht")] == [6]


def test_loinc_is_found_by_the_name_of_the_test(tmp_path, cache):
    rows = "1-1,Urate [Mass/volume] in Urine\n2-2,Urate [Mass/volume] in Serum or Plasma\n"
    extractor = Extractor.load([written(tmp_path, {"Loinc.csv": "LOINC_NUM,LONG_COMMON_NAME\n" + rows})])
    found = extractor.extract("Urate high; urine urate low.")
    assert [(one.sense.id, one.sense.domain) for one in found] == [
        ("loinc|2-2", "measurement"),
        ("loinc|1-1", "measurement"),
    ]


def test_a_vocabulary_is_compiled_again_only_when_it_changes(tmp_path, cache, monkeypatch):
    path = written(tmp_path, FILES["table"])
    Extractor.load([path])
    with monkeypatch.context() as patch:
        patch.delattr(loading, "read_vocabulary")
        assert len(Extractor.load([path]).extract("gout")) == 1
    path.write_text("system,code,term\ns,1,asthma\n")
    assert [one.sense.code for one in Extractor.load([path]).extract("gout, asthma")] == ["1"]


@pytest.mark.parametrize(
    "file",
    [
        "vocabulary/compiled.py",
        "vocabulary/default.py",
        "text/words.py",
        "data/icd_index.toml",
        "data/terms/device.txt",
    ],
)
def test_another_release_compiles_its_own_vocabulary(tmp_path, cache, monkeypatch, file):
    shutil.copytree(Path(package_data.__file__).parent / "normalizer", tmp_path / "normalizer")
    monkeypatch.setattr(package_data, "__file__", str(tmp_path / "package_data.py"))
    paths = [written(tmp_path, FILES["table"])]
    Extractor.load(paths)
    (tmp_path / "normalizer" / file).write_text("# changed")
    Extractor.load(paths)
    assert len(list(cache.glob("vocabularies-*/*"))) == 2


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"v.csv": "code,term\n1,gout\n"}, "needs the columns system, code and term"),
        ({"v.csv": "system,code,term\ns,,gout\n"}, "line 2: a term needs"),
        ({"v.csv": "system,code,term,domain\ns,1,gout,colour\n"}, "'colour' is none of"),
        ({"v.csv": "system,code,term\n"}, "holds no concept"),
        ({"MRCONSO.RRF": conso("C7", "ENG", "gout")}, "MRSTY.RRF"),
        (FILES["umls"] | {"MRCONSO.RRF": "C7|ENG\n"}, "line 1: 2 fields"),
    ],
)
def test_a_bad_vocabulary(tmp_path, cache, files, cause):
    with pytest.raises(DataError, match=cause):
        Extractor.load([written(tmp_path, files)])


@pytest.mark.parametrize(("name", "code"), [("Ménière's disease", "H81.0"), ("Sjögren's syndrome", "M35.0")])
def test_accents_do_not_change_the_concept(extractor, name, code):
    found = extractor.extract(f"{name}. {normalize('NFD', name)}. {fold(name)}.")
    assert [one.sense.code for one in found] == [code] * 3
    assert found[0].sense == found[1].sense
