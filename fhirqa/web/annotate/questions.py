"""The corpus as a list, with its pace and agreement."""

from typing import Annotated

from fastapi import APIRouter, Form
from fastapi.responses import RedirectResponse, Response

from fhirqa.corpus.annotations import Annotation
from fhirqa.web.annotate import figures, reviews
from fhirqa.web.annotate.corpus_file import key_of
from fhirqa.web.authors import Author
from fhirqa.web.paging import matching, paged
from fhirqa.web.rendering import page
from fhirqa.web.served import Served

router = APIRouter(prefix="/questions")
_PAGE_SIZE = 25


def _words(one: Annotation) -> str:
    return " ".join((one.question, one.simple_form, one.patient, one.author, one.comment))


@router.get("")
def questions(site: Served, author: Author) -> Response:
    corpus = site.corpus.read()
    return page(
        "questions",
        site=site,
        author=author,
        total=len(corpus),
        waiting=sum(reviews.awaits(one, author) for one in corpus),
        paces=figures.paces(corpus),
        agreement=figures.agreement(corpus),
        states=list(reviews.State),
    )


@router.get("/rows")
def rows(site: Served, author: Author, search: str = "", state: str = "", number: int = 1) -> Response:
    own = (one for one in reversed(site.corpus.read()) if not state or reviews.state_of(one) == state)
    shown = paged(matching(own, search, _words), number, _PAGE_SIZE)
    return page("question_rows", shown=shown, author=author, key_of=key_of, reviews=reviews)


@router.post("/delete")
def delete(site: Served, key: Annotated[str, Form()]) -> Response:
    site.corpus.delete(key)
    return RedirectResponse("/questions", 303)
