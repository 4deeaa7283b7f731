"""Fits a model to a site's annotated questions."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike

from fhirqa.corpus.annotations import Annotation
from fhirqa.errors import UsageError
from fhirqa.normalizer.linking.catalogue import Entry
from fhirqa.normalizer.models.encoder import DEFAULT_ENCODER, load_encoder
from fhirqa.normalizer.models.inventory import Inventory, Progress, plain, quietly
from fhirqa.normalizer.models.trained import Settings, normalizer_for
from fhirqa.qa.execution.views import entry_for
from fhirqa.qa.model import Model, starter_model
from fhirqa.qa.parsing.concepts.site_terms import SiteTerms
from fhirqa.qa.training.annotating import code_of, completed
from fhirqa.qa.training.examples import Example, corpus_hash
from fhirqa.records.dataset import Dataset

_OTHER_CHARTS = 500


class Trainer:
    """Prepares each annotation once, and then fits a model to any part of them."""

    def __init__(
        self,
        annotations: Sequence[Annotation],
        data: Dataset | None,
        settings: Settings,
        encoder: str | PathLike[str] | None = None,
        progress: Progress = quietly,
    ) -> None:
        if not annotations:
            raise UsageError("there are no questions to learn from")
        self.settings, self._encoder = settings, load_encoder(str(encoder or DEFAULT_ENCODER))
        self.examples = []
        for number, annotation in enumerate(annotations, 1):
            self.examples.append(Example(completed(annotation, data)))
            progress("Questions", number, len(annotations))
        answered = {one.annotation.patient for one in self.examples if one.annotation.answer}
        self.inventory = _inventory(data, answered, progress) if data and answered else Inventory([])
        self.untrained = starter_model(str(encoder or ""))

    def code(self, example: Example) -> str | None:
        """Of its answer, where the data has that."""
        codes = (one.code for one in example.annotation.concepts if example.annotation.answer)
        return next((code for code in codes if code in self.inventory.index), None)

    def fit(self, examples: Sequence[Example], progress: Progress = quietly, digest: str = "") -> Model:
        terms = None
        if pairs := [(plain(one.annotation.phrase), code) for one in examples if (code := self.code(one))]:
            normalizer = normalizer_for(self.settings, self.inventory, pairs, self._encoder, progress=progress)
            terms = SiteTerms(pairs, lambda: normalizer)
        return replace(self.untrained, corpus_hash=digest, settings=self.settings, terms=terms)


def _inventory(data: Dataset, patients: set[str], progress: Progress) -> Inventory:
    """The concepts in the charts that the questions are about, and, but on a server, in some hundreds of others."""
    is_server = data.record_count(data.chart(min(patients)).patient) is None
    others = [] if is_server else [one.id for one in data.patients if one.id not in patients][:_OTHER_CHARTS]
    everyone = [*sorted(patients), *others]
    uses = Counter[Entry]()
    for number, patient in enumerate(everyone, 1):
        found = Counter((event.kind, event.concept) for event in data.chart(patient).events)
        uses.update({entry_for(*key): count for key, count in found.items() if key[1].codes or key[1].names})
        progress("Charts", number, len(everyone))
    return Inventory((code_of(entry.concept), entry, count) for entry, count in uses.items())


def train(
    annotations: Sequence[Annotation],
    data: Dataset | None,
    settings: Settings = Settings(),  # noqa: B008  (frozen)
    encoder: str | PathLike[str] | None = None,
    progress: Progress = quietly,
) -> Model:
    """Raises DataError, with its line, for the first annotation that cannot be used."""
    trainer = Trainer(annotations, data, settings, encoder, progress)
    return trainer.fit(trainer.examples, progress, corpus_hash(annotations))
