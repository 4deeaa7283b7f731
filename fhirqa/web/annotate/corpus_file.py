"""The corpus that the pages change. Each change reads it under a lock and replaces it whole."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from fhirqa.corpus.annotations import Annotation
from fhirqa.corpus.files import read_corpus, write_corpus
from fhirqa.errors import UsageError
from fhirqa.files.reading import read_bytes, read_lines
from fhirqa.files.writing import locked
from fhirqa.web.conflicts import ConflictError, fingerprint


@dataclass(frozen=True)
class Key:
    """Names an annotation, and what a page showed of it, so that no change overwrites one that was not seen."""

    name: str
    labels: str
    reviews: str

    @classmethod
    def of(cls, annotation: Annotation) -> Self:
        return cls(_name_of(annotation), _labels_of(annotation), fingerprint(annotation.extra.get("reviews")))

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(*[*text.split("-"), "", ""][:3])

    def __str__(self) -> str:
        return f"{self.name}-{self.labels}-{self.reviews}"


def _labels_of(annotation: Annotation) -> str:
    return fingerprint(replace(annotation, extra={}, origin=""))


def _id_of(annotation: Annotation) -> str:
    """One that was imported with no id gets this at its first edit."""
    return annotation.id or _labels_of(annotation)


def _name_of(annotation: Annotation) -> str:
    return fingerprint((_id_of(annotation), annotation.author))


class StaleError(ConflictError):
    """`current` is the annotation as it is now, or None if it has been deleted."""

    def __init__(self, current: Annotation | None, key: Key) -> None:
        did = "deleted" if not current else "reviewed" if _labels_of(current) == key.labels else "edited"
        super().__init__(f"someone has {did} this question since the page showed it")
        self.current = current


class CorpusFile:
    def __init__(self, path: Path) -> None:
        if path.suffix.lower() not in (".jsonl", ".ndjson"):
            raise UsageError(f"{path}: the corpus must be a .jsonl file; `qa corpus import` converts others")
        self.path = path
        self._last: tuple[bytes, list[Annotation]] = b"", []

    def read(self) -> list[Annotation]:
        content, (known, annotations) = read_bytes(self.path) if self.path.exists() else b"", self._last
        if content != known:
            has_lines = content and any(line.strip() for line in read_lines(self.path))
            annotations = read_corpus(self.path) if has_lines else []
            if not has_lines or read_bytes(self.path) == content:  # else it was replaced meanwhile
                self._last = content, annotations
        return list(annotations)

    def _write(self, annotations: list[Annotation]) -> None:
        """Under the lock. Reading a large corpus again would take longer than writing it."""
        write_corpus(self.path, annotations)
        self._last = read_bytes(self.path), annotations

    def get(self, key: Key) -> Annotation:
        """As it is now."""
        annotations = self.read()
        return annotations[_position(annotations, key)]

    def add(self, new: Annotation) -> None:
        with locked(self.path):
            annotations = self.read()
            if any(_gist(one) == _gist(new) for one in annotations):
                raise UsageError("you have saved this question for this patient already")
            self._write([*annotations, new])

    def edit(self, key: Key, edited: Callable[[Annotation], Annotation]) -> None:
        self._change(key, lambda old: replace(edited(old), id=_id_of(old), author=old.author), needs_reviews=True)

    def review(self, key: Key, reviewed: Callable[[Annotation], Annotation]) -> None:
        """Another's review does not stand in its way."""
        self._change(key, reviewed, needs_reviews=False)

    def _change(self, key: Key, changed: Callable[[Annotation], Annotation], needs_reviews: bool) -> None:
        with locked(self.path):
            annotations = self.read()
            at = _position_if_seen(annotations, key, needs_reviews)
            annotations[at] = changed(annotations[at])
            self._write(annotations)

    def delete(self, key: Key, before: Callable[[Annotation], None]) -> None:
        with locked(self.path):
            annotations = self.read()
            before(annotations.pop(_position_if_seen(annotations, key, needs_reviews=True)))
            self._write(annotations)


def _gist(one: Annotation) -> object:
    return one.question, one.patient, one.author, one.simple_form, one.answer_kind, set(one.answer)


def _position(annotations: list[Annotation], key: Key) -> int:
    """Ids repeat where corpora have been merged."""
    named = [at for at, one in enumerate(annotations) if _name_of(one) == key.name]
    if not named:
        raise StaleError(None, key)
    return max(named, key=lambda at: ((own := Key.of(annotations[at])) == key, own.labels == key.labels))


def _position_if_seen(annotations: list[Annotation], key: Key, needs_reviews: bool) -> int:
    now = Key.of(current := annotations[at := _position(annotations, key)])
    if now.labels != key.labels or (needs_reviews and now != key):
        raise StaleError(current, key)
    return at
