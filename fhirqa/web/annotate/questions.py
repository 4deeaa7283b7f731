"""The corpus as a list, with its pace and agreement."""

from collections.abc import Callable
from functools import cache

from fastapi import APIRouter
from fastapi.responses import Response
from pydantic import BaseModel

from fhirqa.corpus.annotations import Annotation
from fhirqa.corpus.lines import AnswerKind
from fhirqa.errors import FhirqaError
from fhirqa.qa.training.checks import labelled_answer
from fhirqa.web.annotate import figures, reviews
from fhirqa.web.annotate.corpus_file import Key
from fhirqa.web.annotate.deleted_reviews import DeletedReviews
from fhirqa.web.authors import Author
from fhirqa.web.paging import matching, paged
from fhirqa.web.rendering import page
from fhirqa.web.served import Served, Site

router = APIRouter(prefix="/questions")
_PAGE_SIZE = 25


def patient_names(site: Site) -> Callable[[str], str]:
    """A question may be about a patient who is not in the data."""

    @cache
    def name(patient: str) -> str:
        try:
            return site.chart(patient).patient.label if patient else ""
        except FhirqaError:
            return patient

    return name


def answer_in_words(site: Site, annotation: Annotation) -> str:
    try:
        return labelled_answer(annotation, site.chart(annotation.patient)) if annotation.has_answer else ""
    except FhirqaError:
        is_listed = annotation.answer_kind is AnswerKind.RECORDS
        return "In a chart that is not here" if is_listed else annotation.answer_kind.capitalize()


@router.get("")
def questions(site: Served, author: Author) -> Response:
    corpus = site.corpus.read()
    deleted = DeletedReviews(site.corpus.path).not_in(corpus)
    return page(
        "questions",
        site=site,
        author=author,
        total=len(corpus),
        waiting=sum(reviews.awaits(one, author) for one in corpus),
        paces=figures.paces(corpus),
        agreement=figures.agreement([*deleted, *(own for one in corpus for own in reviews.first_looks(one))]),
        deleted=len(deleted),
        states=list(reviews.State),
    )


@router.get("/rows")
def rows(site: Served, author: Author, search: str = "", state: str = "", number: int = 1) -> Response:
    name_of = patient_names(site)

    def words(one: Annotation) -> str:
        kind = "" if one.answer_kind is AnswerKind.RECORDS else one.answer_kind
        names = (own.name for own in one.concepts)
        return " ".join(
            (one.question, one.simple_form, kind, one.patient, name_of(one.patient), one.author, one.comment, *names)
        )

    own = (one for one in reversed(site.corpus.read()) if not state or reviews.state_of(one) == state)
    return page(
        "question_rows",
        shown=paged(matching(own, search, words), number, _PAGE_SIZE),
        author=author,
        key_of=Key.of,
        reviews=reviews,
        name_of=name_of,
        answer_of=lambda one: answer_in_words(site, one),
    )


class Deletion(BaseModel):
    key: str


@router.post("/delete")
def delete(site: Served, sent: Deletion) -> dict[str, str]:
    site.corpus.delete(Key.parse(sent.key), before=DeletedReviews(site.corpus.path).keep)
    return {}
