"""Saves a new question, an edit or a review."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Literal
from uuid import uuid4

from fhirqa.corpus.annotations import Annotation
from fhirqa.errors import UsageError
from fhirqa.web.annotate import reviews
from fhirqa.web.annotate.corpus_file import Key
from fhirqa.web.annotate.drafts import Draft, WorkedDraft, worked_out
from fhirqa.web.served import Site

Mode = Literal["new", "edit", "review"]


class Submission(Draft):
    mode: Mode = "new"
    key: str = ""
    despite_mismatch: bool = False
    reject: bool = False


def add(sent: Submission, author: str, site: Site) -> WorkedDraft:
    found = _sound(sent, site)
    saved = replace(found.check.annotation, id=uuid4().hex, author=author, extra={"created": _now(), **_notes(found)})
    site.corpus.add(saved)
    return replace(found, check=replace(found.check, annotation=saved))


def edit(sent: Submission, author: str, site: Site) -> None:
    found = _sound(sent, site)
    notes = _notes(found) | {"updated": _now(), "updated_by": author}
    site.corpus.edit(Key.parse(sent.key), lambda old: replace(found.check.annotation, extra={**old.extra, **notes}))


def review(sent: Submission, author: str, site: Site) -> None:
    key, comment = Key.parse(sent.key), sent.comment.strip()
    if sent.reject and not comment:
        raise UsageError("say why the question is rejected")
    own: Annotation | None = None
    if not sent.reject:
        own, saved = _sound(sent, site).check.annotation, site.corpus.get(key)
        # Completing an imported question changes its form, which is none of the reviewer's doing.
        own = saved if sent.labels == Draft.of(saved, site).labels else own
    site.corpus.review(key, lambda old: reviews.reviewed(old, author, _now(), own, comment))


def _sound(sent: Submission, site: Site) -> WorkedDraft:
    found = worked_out(sent, site)
    if found.check.faults or (found.check.mismatch and not sent.despite_mismatch):
        raise UsageError(f"not saved: {'; '.join(found.check.problems)}")
    return found


def _notes(found: WorkedDraft) -> dict[str, object]:
    return {"as_proposed": found.is_as_proposed, "mismatch": bool(found.check.mismatch)}


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
