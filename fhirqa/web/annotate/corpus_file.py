"""The corpus that the pages change. Each change reads it under a lock and replaces it whole."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from fhirqa.corpus.annotations import Annotation
from fhirqa.corpus.files import read_corpus, write_corpus
from fhirqa.errors import UsageError
from fhirqa.files.reading import read_lines
from fhirqa.files.writing import locked
from fhirqa.web.conflicts import ConflictError, fingerprint


def key_of(annotation: Annotation) -> str:
    """Names an annotation as it is now, so that no edit overwrites one that its writer has not seen."""
    return fingerprint(replace(annotation, extra={}, origin=""))


class CorpusFile:
    def __init__(self, path: Path) -> None:
        if path.suffix.lower() not in (".jsonl", ".ndjson"):
            raise UsageError(f"{path}: the corpus must be a .jsonl file; `qa corpus import` converts others")
        self.path = path

    def read(self) -> list[Annotation]:
        is_empty = not self.path.exists() or not any(line.strip() for line in read_lines(self.path))
        return [] if is_empty else read_corpus(self.path)

    def get(self, key: str) -> Annotation:
        annotations = self.read()
        return annotations[_position(annotations, key)]

    def add(self, new: Annotation) -> None:
        with locked(self.path):
            annotations = self.read()
            if any(_gist(one) == _gist(new) for one in annotations):
                raise UsageError("you have saved this question for this patient already")
            write_corpus(self.path, [*annotations, new])

    def change(self, key: str, changed: Callable[[Annotation], Annotation]) -> Annotation:
        with locked(self.path):
            annotations = self.read()
            at = _position(annotations, key)
            annotations[at] = changed(annotations[at])
            write_corpus(self.path, annotations)
        return annotations[at]

    def delete(self, key: str) -> None:
        with locked(self.path):
            annotations = self.read()
            del annotations[_position(annotations, key)]
            write_corpus(self.path, annotations)


def _gist(annotation: Annotation) -> object:
    return annotation.question, annotation.patient, annotation.author, annotation.simple_form, set(annotation.answer)


def _position(annotations: list[Annotation], key: str) -> int:
    for at in reversed(range(len(annotations))):
        if key_of(annotations[at]) == key:
            return at
    raise ConflictError("this question has been changed or deleted since the page was loaded; see Questions")
