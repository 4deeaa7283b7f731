"""An annotation as the parser would see it, given its concept's span. Nothing here depends on another annotation."""

import hashlib
from collections.abc import Sequence

import orjson

from fhirqa.corpus.annotations import Annotation
from fhirqa.normalizer.models.encoder import load_encoder
from fhirqa.qa.model import Model
from fhirqa.qa.parsing.parser import QuestionParser
from fhirqa.qa.parsing.shapes import Shape, shape_of
from fhirqa.qa.training.annotating import shape_in
from fhirqa.qa.training.reader.calibration import NO_CHART


def corpus_hash(annotations: Sequence[Annotation]) -> str:
    return hashlib.sha256(b"\n".join(orjson.dumps(one.to_json()) for one in annotations)).hexdigest()


class Example:
    def __init__(self, annotation: Annotation) -> None:
        self.annotation, self.shape = annotation, shape_in(annotation)

    def shapes(self, model: Model) -> list[Shape]:
        found = QuestionParser(self.annotation.question, model, load_encoder(model.encoder)).readings(NO_CHART)
        return [shape_of(one.form).in_paper for one in found if one.form]
