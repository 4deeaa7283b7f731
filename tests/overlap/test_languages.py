import pytest

from fhirqa.errors import DataError
from fhirqa.overlap.study.languages import language_of
from tests.overlap.builders import document, fact, run

DUTCH = "Sinds 2 dgn hoofdpijn, geen koorts. Bekend met diabetes."
SPANISH = "Paciente de 40 años con tos desde hace dos días, sin fiebre."


@pytest.mark.parametrize(
    ("note", "language"),
    [
        (DUTCH, "Dutch"),
        (SPANISH, "Spanish"),
        ("Seit drei Tagen Husten, kein Fieber.", "German"),
        ("Toux depuis trois jours, sans fièvre.", "French"),
        ("Кашель три дня, без температуры.", "a language that is not written in Latin letters"),
        ("Seen by Dr. van Dyke. BP 120/80", "English"),
        ("Von Willebrand disease. Lives in Los Angeles with her son, and has no bleeding.", "English"),
        ("metformin 500 mg bid; α-blocker qhs", "English"),
    ],
)
def test_the_language_of_a_note(note, language):
    assert language_of(note) == language


@pytest.mark.parametrize(
    ("note", "terms", "cause"),
    [
        (DUTCH, None, "mostly in Dutch, and the vocabulary is English.* give --vocab"),
        (DUTCH, "s,1,pain of the knee\ns,2,diabetes with ulcer\n", "mostly in Dutch, and the vocabulary is English"),
        (SPANISH, "s,1,tos\n", "mostly in Spanish, for which there are no context rules.* give --rules"),
    ],
)
def test_notes_that_cannot_be_read_stop_the_run_and_leave_nothing(tmp_path, note, terms, cause):
    (vocab := tmp_path / "v.csv").write_text(f"system,code,term\n{terms}")
    with pytest.raises(DataError, match=cause):
        run(tmp_path, [document(note), fact("Diabetes")], vocab=[vocab] if terms else [])
    assert not (tmp_path / "out").exists()
    assert not any(path.is_dir() for path in (tmp_path / "work").iterdir())


def test_a_few_are_left_out_and_counted(tmp_path):
    result, _ = run(
        tmp_path, [document(DUTCH), *(document(f"Rash, day {number}.", f"d{number}") for number in range(10))]
    )
    assert result.left_out("unread") == {"note in Dutch, with no vocabulary for it": 1}
    assert result.share("text").total == 10
