"""The annotation page, which also edits and reviews."""

from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, Query
from fastapi.responses import JSONResponse, RedirectResponse, Response

from fhirqa.corpus.annotations import Annotation
from fhirqa.corpus.lines import AnswerKind
from fhirqa.errors import FhirqaError, UsageError
from fhirqa.qa.answer import Status
from fhirqa.qa.phrasing.records import sentence
from fhirqa.qa.training.checks import Check, checked, finds_no_record, gives, likely_slips, takes_one_record
from fhirqa.records.model.chart import EVERY_KIND
from fhirqa.web.annotate import reviews, saving
from fhirqa.web.annotate.corpus_file import Key, StaleError
from fhirqa.web.annotate.drafts import Draft, worked_out
from fhirqa.web.annotate.questions import answer_in_words
from fhirqa.web.annotate.resources import rows_of
from fhirqa.web.annotate.saving import Mode, Submission
from fhirqa.web.annotate.words import role_menu, words_of
from fhirqa.web.authors import Author, Signer
from fhirqa.web.paging import matching, paged
from fhirqa.web.picker import picker
from fhirqa.web.rendering import html, link, page
from fhirqa.web.served import Served, Site

router = APIRouter(prefix="/annotate")
_CHOSEN_SHOWN = 50


def _page(site: Site, author: str, draft: Draft, mode: Mode = "new", saved: Annotation | None = None) -> Response:
    corpus = site.corpus.read()
    bar = picker(site, draft.patient, draft.now, Counter(one.patient for one in corpus))
    types = Counter(row.type for row in rows_of(bar.chart).values()) if bar.chart else Counter()
    return page(
        "annotate",
        site=site,
        author=author,
        picker=bar,
        types=types,
        gaps=bar.chart.section(EVERY_KIND).gaps if bar.chart else (),
        draft=draft.model_copy(update={"patient": bar.chart.patient.id}) if bar.chart else draft,
        mode=mode,
        saved=saved,
        key=Key.of(saved) if saved else "",
        problems=checked(saved, site.data, site.now, site.engine).problems if saved else (),
        reviews=reviews,
        role_menu=role_menu(),
        count=_count(corpus, author),
        waiting=sum(reviews.awaits(one, author) for one in corpus),
    )


def _count(corpus: list[Annotation], author: str) -> int:
    return sum(one.author == author != "" for one in corpus)


@router.get("")
def new(site: Served, author: Author, patient: str = "", now: str = "") -> Response:
    return _page(site, author, Draft(patient=patient, now=now))


@router.post("")
def from_wrong_answer(site: Served, author: Author, draft: Annotated[Draft, Form()]) -> Response:
    return _page(site, author, draft.model_copy(update={"is_wrong": True}))


@router.get("/edit")
def edit(site: Served, author: Author, key: str, adopt: str = "") -> Response:
    """`adopt` names the reviewer whose version to start from."""
    shown = saved = _saved(site, key)
    for review, _ in reviews.standing(saved):
        shown = review.gave.given_to(saved) if review.by == adopt and review.gave else shown
    return _page(site, author, Draft.of(shown, site), "edit", saved)


@router.get("/review")
def review(site: Served, author: Author, key: str = "") -> Response:
    """With no key, the next question that awaits this person."""
    waiting = (one for one in site.corpus.read() if reviews.awaits(one, author) and _has_chart(site, one))
    if (saved := _saved(site, key) if key else next(waiting, None)) is None:
        return RedirectResponse("/questions", 303)
    return _page(site, author, Draft.of(replace(saved, comment=""), site), "review", saved)


def _has_chart(site: Site, annotation: Annotation) -> bool:
    """A question about other data must not hold up the queue."""
    try:
        site.chart(annotation.patient)
    except FhirqaError:
        return False
    return True


def _saved(site: Site, key: str) -> Annotation:
    if not (saved := site.corpus.get(Key.parse(key))).patient:
        raise UsageError("this question names no patient, so it has no chart to be shown with")
    return saved


@router.get("/resources")
def resources(
    site: Served,
    patient: str,
    resource_type: str = "",
    search: str = "",
    sort: Literal["type", "name", "time", "value", "status", "code"] = "time",
    ascending: bool = False,
    size: Annotated[int, Query(ge=1, le=500)] = 10,
    number: int = 1,
) -> Response:
    own = (row for row in rows_of(site.chart(patient)).values() if not resource_type or row.type == resource_type)
    rows = sorted(matching(own, search, lambda row: row.words), key=lambda row: row.order(sort), reverse=not ascending)
    shown = paged(rows, number, size)
    return page(
        "resources", patient=patient, shown=shown, is_detailed=bool(resource_type), sort=sort, ascending=ascending
    )


@router.post("/check")
def check(site: Served, draft: Draft) -> dict[str, Any]:
    found, rows = worked_out(draft, site), rows_of(chart := site.chart(draft.patient))
    annotation, result = found.check.annotation, _other_answer(found.check)
    return {
        "form": annotation.simple_form,
        "answer": annotation.answer if annotation.answer_kind is AnswerKind.RECORDS else annotation.answer_kind,
        "result": result,
        "is_single": takes_one_record(annotation),
        "is_sound": not found.check.problems,
        "html": html(
            "check",
            check=found.check,
            words=words_of(found.proposal) if found.proposal else [],
            asked=found.proposal and found.proposal.asked,
            chosen=[rows[one] for one in annotation.answer[:_CHOSEN_SHOWN] if one in rows],
            result=result,
            slips=likely_slips(annotation, chart, found.proposal.asked) if found.proposal else [],
        ),
    }


def _other_answer(check: Check) -> tuple[str, ...] | AnswerKind:
    """The form's, where that is not the labelled one. An abstention has none."""
    if not check.result or gives(check.result, check.annotation):
        return ()
    if finds_no_record(check.result):
        return AnswerKind.NO_RECORD
    return check.result.evidence if check.result.status is Status.ANSWERED else ()


@router.post("/save")
def save(site: Served, author: Signer, sent: Submission) -> Response:
    try:
        return JSONResponse(_saved_by(author, sent, site))
    except StaleError as error:
        key = str(Key.of(error.current)) if error.current else ""
        shown = {"current": error.current, "key": key, "mode": sent.mode, "text": sentence(str(error))}
        notice = html("conflict", reviews=reviews, answer_of=partial(answer_in_words, site), **shown)
        return JSONResponse({"text": sentence(str(error)), "key": key, "html": notice}, 409)


def _saved_by(author: str, sent: Submission, site: Site) -> dict[str, Any]:
    if sent.mode == "review":
        saving.review(sent, author, site)
        return {"next": "/annotate/review"}
    if sent.mode == "edit":
        saving.edit(sent, author, site)
        return {"next": "/questions"}
    check = saving.add(sent, author, site).check
    edit, answer = link("/annotate/edit", key=Key.of(check.annotation)), answer_in_words(site, check.annotation)
    corpus = site.corpus.read()
    return {
        "count": _count(corpus, author),
        "of_patient": sum(one.patient == check.annotation.patient for one in corpus),
        "html": html("saved", check=check, edit=edit, answer=answer),
    }
