import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from fhirqa.corpus.annotations import Annotation
from fhirqa.corpus.files import read_corpus
from fhirqa.qa.training.checks import checked
from fhirqa.web.annotate.corpus_file import Key
from fhirqa.web.annotate.figures import agreement, paces
from fhirqa.web.annotate.reviews import first_looks, reviewed, state_of
from tests.web.samples import found

HIGHEST = "What was her highest A1c in the past 2 years?"
RIGHT, OTHER = "Observation/demo-1-observation-75", "Observation/demo-1-observation-5"


def key_of(annotation):
    return str(Key.of(annotation))


def save(client, by="first", **fields):
    sent = {"patient": "demo-1", "question": HIGHEST} | fields
    return client.post("/annotate/save", json=sent, headers={"cookie": f"fhirqa_author={by}"})


def opened(client, path, **query):
    """What the page would send back unchanged."""
    return json.loads(found('data-start="(.*?)"', client.get(path, params=query))[0])


def test_a_question_alone_makes_a_whole_annotation(client, corpus, demo):
    assert save(client, comment="a note").json()["count"] == 1
    (saved,) = read_corpus(corpus)
    assert saved.bracketed == "What was her highest [A1c] in the past 2 years?"
    assert (saved.simple_form, saved.answer) == ("max(lambda(concept ^ time_within))", (RIGHT,))
    assert (saved.concepts[0].code, saved.author, saved.comment) == ("loinc|4548-4", "first", "a note")
    assert saved.extra["created"] and saved.extra["as_proposed"] and not checked(saved, demo).problems
    assert corpus.stat().st_mode & 0o777 == 0o600
    assert 'id="of-patient">1<' in client.get("/annotate").text
    assert "already" in save(client).text and len(read_corpus(corpus)) == 1


def test_a_tick_on_something_that_the_phrase_is_not_gets_a_warning(client):
    def warns(question):
        sent = {"patient": "demo-1", "question": question, "answer": [OTHER]}
        return 'id="slip"' in client.post("/annotate/check", json=sent).json()["html"]

    assert [warns(f"Her first [{name}]?") for name in ("sodium", "A1c", "zorb index")] == [True, False, False]


def test_the_code_comes_from_the_chosen_answer(client, corpus):
    save(client, question="What was her first [cholesterol]?", answer=[OTHER])
    (saved,) = read_corpus(corpus)
    assert "4548-4" in saved.form and saved.concepts[0].code == "loinc|4548-4" and not saved.extra["as_proposed"]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"answer": []}, "no resource is chosen"),
        ({"question": "When?", "form": "max(lambda(concept))", "answer": [RIGHT]}, "no concept is marked"),
        ({"form": "max(lambda(concept)"}, "is a bracket missing"),
        ({"form": "maxx(lambda(concept))"}, "did you mean max"),
        ({"question": "Her [A1c?"}, "do not pair up"),
        ({"answer": ["Patient/demo-2"]}, "not among this patient's records"),
    ],
)
def test_checks_that_bar_saving(client, corpus, fields, cause):
    response = save(client, despite_mismatch=True, **fields)
    assert (response.status_code, corpus.exists()) == (400, False)
    assert cause in response.text


def test_a_mismatch_is_saved_only_on_purpose(client, corpus):
    assert "A1c 7.7% on 2023" in save(client, answer=[OTHER]).text and not corpus.exists()
    save(client, answer=[OTHER], despite_mismatch=True)
    assert read_corpus(corpus)[0].extra["mismatch"] is True


def test_a_name_is_needed(client_of):
    assert "your name" in save(client_of(), by="").text.lower()


def test_edit_and_delete(client, corpus):
    corpus.write_text('{"question": "Any [rash]?", "simple_form": "delta(lambda(concept))", "ward": 7}\n')
    save(client)
    before = read_corpus(corpus)[1]
    edit = opened(client, "/annotate/edit", key=key_of(before)) | {"mode": "edit", "key": key_of(before)}
    assert save(client, by="second", **edit | {"comment": "one"}).status_code == 200
    assert save(client, **edit | {"comment": "two"}).status_code == 409
    assert client.post("/questions/delete", json={"key": key_of(before)}).status_code == 409
    after = read_corpus(corpus)[1]
    assert (after.comment, after.id, after.author, after.form) == ("one", before.id, "first", before.form)
    assert (after.extra["created"], after.extra["updated_by"]) == (before.extra["created"], "second")

    client.post("/questions/delete", json={"key": key_of(after)})
    (other,) = read_corpus(corpus)
    assert other.extra == {"ward": 7}
    client.post("/questions/delete", json={"key": key_of(other)})
    assert "No question is saved" in client.get("/questions").text


def test_editing_keeps_a_full_form_that_was_written_out(client, corpus):
    save(client, form="max(λx.has_concept(x, loinc|4548-4) ^ time_within(x, 'past 24 months'))")
    (saved,) = read_corpus(corpus)
    assert "24 months" in opened(client, "/annotate/edit", key=key_of(saved))["form"]


def test_cross_review(client, corpus):
    def state():
        return state_of(read_corpus(corpus)[0])

    save(client, form="min(lambda(concept))", answer=[OTHER])
    key = key_of(read_corpus(corpus)[0])
    assert "second person" in save(client, by="FIRST", mode="review", key=key).text and state() == "unreviewed"
    save(client, by="second", mode="review", key=key, comment="it is the highest")
    assert state() == "disputed" and read_corpus(corpus)[0].answer == (OTHER,)
    assert "it is the highest" in client.get("/questions/rows?state=disputed").text
    assert "Nothing to show" in client.get("/questions/rows?state=agreed").text

    key = key_of(read_corpus(corpus)[0])
    save(client, mode="edit", key=key, **opened(client, "/annotate/edit", key=key, adopt="second"))
    assert state() == "agreed" and read_corpus(corpus)[0].answer == (RIGHT,)
    save(client, mode="edit", key=key_of(read_corpus(corpus)[0]), question="What is her A1c?")
    assert state() == "unreviewed"

    rejection = {"by": "second", "mode": "review", "key": key_of(read_corpus(corpus)[0]), "reject": True}
    assert "say why" in save(client, **rejection).text.lower()
    save(client, comment="too vague", **rejection)
    assert state() == "disputed"


def test_an_imported_question_is_reviewed_past_one_with_no_chart(client, corpus):
    line = {"question": "Her first [A1c]?", "simple_form": "earliest( lambda(concept) )", "answer": [OTHER]}
    corpus.write_text("".join(json.dumps(line | {"patient": who}) + "\n" for who in ("gone", "demo-1")))
    save(client, mode="review", key=key_of(read_corpus(corpus)[1]), **opened(client, "/annotate/review"))
    assert list(map(state_of, read_corpus(corpus))) == ["unreviewed", "agreed"]


@pytest.mark.parametrize(
    ("question", "state"),
    [
        ("Has her A1c ever been over 6%?", "agreed"),
        ("Was her A1c ever above 5%?", "disputed"),  # the same records, and another question
        ("Was her LDL ever above 6?", "disputed"),
    ],
)
def test_rewording_agrees_unless_the_meaning_changes(client, corpus, question, state):
    save(client, question="Was her A1c ever above 6%?")
    save(client, by="second", mode="review", key=key_of(read_corpus(corpus)[0]), question=question)
    assert state_of(read_corpus(corpus)[0]) == state


def test_saves_and_reviews_at_once_lose_nothing(client, corpus):
    save(client)
    key = key_of(read_corpus(corpus)[0])
    sent = [{"by": f"a{number}"} for number in range(4)]
    sent += [{"by": f"r{number}", "mode": "review", "key": key} for number in range(4)]
    with ThreadPoolExecutor(8) as pool:
        assert {one.status_code for one in pool.map(lambda own: save(client, **own), sent)} == {200}
    saved = read_corpus(corpus)
    assert (len(saved), len(saved[0].extra["reviews"])) == (5, 4)


def test_agreement():
    def one(form):
        return Annotation.from_brackets("Her [A1c]?", form, answer=("Observation/1",), author="first")

    verdicts = [("a", "a"), ("a", "a"), ("a", "b"), ("b", "b")]
    corpus = [reviewed(one(saw), "second", "", one(gave), "") for saw, gave in verdicts]
    corpus[2] = reviewed(corpus[2], "second", "", one("a"), "")  # giving way later does not count
    looks = [own for one in corpus for own in first_looks(one)]
    figures = agreement(looks)
    assert (figures.reviews, figures.overall, figures.form, figures.answer, figures.kappa) == (4, 0.75, 0.75, 1, 0.5)
    assert agreement(looks[:2]).kappa is None and agreement([]) is None


def test_pace_leaves_out_breaks():
    times = [f"2025-01-01T{time}Z" for time in ("09:00:00", "09:00:20", "09:01:00", "14:00:00", "14:01:00")]
    (pace,) = paces([Annotation("q", "f", author="first", extra={"created": time}) for time in (*times, 5)])
    assert (pace.questions, pace.median_seconds, pace.hourly) == (6, 40, 90)


def test_tables_search_sort_and_page(client):
    def values(**query):
        query |= {"patient": "demo-1", "resource_type": "Observation", "search": "LDL direct"}
        return found(r'<td title="(\d+) mg/dL">', client.get("/annotate/resources", params=query))

    ordered = values(sort="value", ascending=True)
    assert ordered == sorted(ordered, key=int) != sorted(ordered)
    assert values(sort="value", size=2, number=2) == ordered[::-1][2:4]
    assert values(sort="value", size=1, number=99) == ordered[:1]
    assert client.get("/annotate/resources?patient=demo-1&size=100000").status_code == 400
