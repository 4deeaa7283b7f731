"""The annotation page, which also edits and reviews."""

from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated, Any, Literal
from uuid import uuid4

from fastapi import APIRouter, Form, Query
from fastapi.responses import RedirectResponse, Response

from fhirqa.corpus.annotations import Annotation
from fhirqa.errors import FhirqaError, UsageError
from fhirqa.records.model.chart import EVERY_KIND
from fhirqa.web.annotate import reviews
from fhirqa.web.annotate.corpus_file import key_of
from fhirqa.web.annotate.drafts import Checked, Draft, checked
from fhirqa.web.annotate.resources import rows_of
from fhirqa.web.authors import Author
from fhirqa.web.paging import matching, paged
from fhirqa.web.picker import picker
from fhirqa.web.rendering import html, link, page
from fhirqa.web.served import Served, Site

router = APIRouter(prefix="/annotate")
Mode = Literal["new", "edit", "review"]
_CHOSEN_SHOWN = 4


class Submission(Draft):
    mode: Mode = "new"
    key: str = ""
    despite_mismatch: bool = False
    reject: bool = False


def _page(
    site: Site, author: str, draft: Draft, mode: Mode = "new", saved: Annotation | None = None, is_wrong: bool = False
) -> Response:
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
        draft=draft,
        mode=mode,
        saved=saved,
        key=key_of(saved) if saved else "",
        is_wrong=is_wrong,
        count=sum(one.author == author for one in corpus),
        waiting=sum(reviews.awaits(one, author) for one in corpus),
    )


@router.get("")
def new(site: Served, author: Author, patient: str = "", now: str = "") -> Response:
    return _page(site, author, Draft(patient=patient, now=now))


@router.post("")
def from_wrong_answer(site: Served, author: Author, draft: Annotated[Draft, Form()]) -> Response:
    return _page(site, author, draft, is_wrong=True)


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
    if not (saved := site.corpus.get(key)).patient:
        raise UsageError("this question names no patient, so it has no chart to be shown with")
    return saved


@router.get("/resources")
def resources(
    site: Served,
    patient: str,
    resource_type: str = "",
    search: str = "",
    sort: Literal["type", "name", "id", "time", "value", "status", "code"] = "time",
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
    found, rows = checked(draft, site), rows_of(site.chart(draft.patient))
    annotation = found.annotation
    chosen = [rows[one] for one in annotation.answer[:_CHOSEN_SHOWN] if one in rows]
    return {
        "question": annotation.bracketed,
        "form": annotation.simple_form,
        "answer": annotation.answer,
        "evidence": found.result.evidence if found.result else (),
        "is_sound": not (found.faults or found.mismatch),
        "html": html("check", found=found, chosen=chosen),
    }


@router.post("/save")
def save(site: Served, author: Author, sent: Submission) -> dict[str, Any]:
    if not author:
        raise UsageError("give your name, at the top of the page")
    stamp, comment = datetime.now(UTC).isoformat(timespec="seconds"), sent.comment.strip()
    if sent.mode == "review":
        own = None if sent.reject else _sound(sent, site).annotation
        if sent.reject and not comment:
            raise UsageError("say in the comment why the question is rejected")
        site.corpus.change(sent.key, lambda old: reviews.reviewed(old, author, stamp, own, comment))
        return {"next": "/annotate/review"}
    found = _sound(sent, site)
    notes = {"as_proposed": found.is_as_proposed, "mismatch": bool(found.mismatch)}
    if sent.mode == "edit":
        edited = notes | {"updated": stamp, "updated_by": author}
        site.corpus.change(
            sent.key, lambda old: replace(found.annotation, id=old.id, author=old.author, extra={**old.extra, **edited})
        )
        return {"next": "/questions"}
    annotation = replace(found.annotation, id=uuid4().hex, author=author, extra={"created": stamp, **notes})
    site.corpus.add(annotation)
    corpus = site.corpus.read()
    return {
        "count": sum(one.author == author for one in corpus),
        "of_patient": sum(one.patient == annotation.patient for one in corpus),
        "html": html("saved", found=found, edit=link("/annotate/edit", key=key_of(annotation))),
    }


def _sound(sent: Submission, site: Site) -> Checked:
    found = checked(sent, site)
    if found.faults or (found.mismatch and not sent.despite_mismatch):
        raise UsageError(f"not saved: {'; '.join(found.faults) or found.mismatch}")
    return found
