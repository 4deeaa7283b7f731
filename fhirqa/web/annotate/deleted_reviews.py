"""How the reviews of deleted questions came out. They still count, or deleting a rejected one would raise agreement."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from fhirqa.corpus.annotations import Annotation
from fhirqa.errors import DataError
from fhirqa.files.reading import read_bytes
from fhirqa.files.writing import write_text
from fhirqa.web.annotate.corpus_file import Key
from fhirqa.web.annotate.reviews import Comparison, first_looks


class _Content(BaseModel):
    """By the name in each question's key. It holds nothing of the question or the chart."""

    version: Literal[1] = 1
    questions: dict[str, list[Comparison]] = {}


class DeletedReviews:
    def __init__(self, corpus: Path) -> None:
        self._path = corpus.with_suffix(".reviews.json")

    def keep(self, annotation: Annotation) -> None:
        """Under the corpus's lock."""
        if looks := first_looks(annotation):
            content = _Content(questions=self._read() | {Key.of(annotation).name: looks})
            write_text(self._path, content.model_dump_json())

    def not_in(self, corpus: list[Annotation]) -> list[Comparison]:
        """A kill may have left a question in both files."""
        deleted = self._read()
        present = {Key.of(one).name for one in corpus if "reviews" in one.extra} if deleted else set()
        return [one for name, looks in deleted.items() if name not in present for one in looks]

    def _read(self) -> dict[str, list[Comparison]]:
        try:
            return _Content.model_validate_json(read_bytes(self._path)).questions if self._path.exists() else {}
        except ValidationError:
            raise DataError(f"{self._path} should hold deleted questions' reviews; move it away") from None
