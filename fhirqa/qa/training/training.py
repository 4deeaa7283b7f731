"""Fits a model to a site's annotated questions."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike

from fhirqa.corpus.annotations import Annotation, Mention
from fhirqa.errors import UsageError
from fhirqa.normalizer.linking.catalogue import Entry
from fhirqa.normalizer.models.encoder import load_encoder
from fhirqa.normalizer.models.inventory import Inventory, Progress, plain, quietly
from fhirqa.normalizer.models.trained import Settings, normalizer_for
from fhirqa.qa.execution.views import entry_for
from fhirqa.qa.model import Model, starter_model
from fhirqa.qa.parsing.concepts.site_terms import SiteTerms
from fhirqa.qa.parsing.lessons import Lessons
from fhirqa.qa.training import tuning
from fhirqa.qa.training.abstentions import doubts_overruled, learn_refusals, merged
from fhirqa.qa.training.annotating import completed
from fhirqa.qa.training.classifiers import learn_corrections, learn_frames
from fhirqa.qa.training.concept_codes import code_of
from fhirqa.qa.training.examples import Example, RememberingReader, corpus_hash
from fhirqa.qa.training.phrases import PhraseLearner
from fhirqa.qa.training.wordings import learn_wordings
from fhirqa.records.dataset import Dataset
from fhirqa.records.model.chart import Event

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
        if settings.tune_reader:
            tuning.check_installed()
        starter = starter_model(str(encoder or ""))
        self.settings, self.untrained = settings, replace(starter, reader=RememberingReader(starter.reader))
        self.examples = []
        for number, annotation in enumerate(annotations, 1):
            whole = completed(annotation, data)
            self.examples.append(example := Example(whole, self.untrained, _like_the_answer(whole, data)))
            if example.is_answerable:
                example.attempt({})
            progress("Questions", number, len(annotations))
        answered = {one.annotation.patient for one in self.examples if _coded(one.annotation)}
        self.inventory = _inventory(data, answered, progress) if data and answered else Inventory([])
        self._ruled_out = {one: doubts_overruled(one, self.untrained, data) for one in self.examples}
        self._phrases = PhraseLearner(self.examples)

    def pairs(self, example: Example) -> list[tuple[str, str]]:
        """Each of its phrases with its code, where the data has that."""
        own = example.annotation
        return [(own.text_of(one), one.code) for one in _coded(own) if one.code in self.inventory.index]

    def fit(self, examples: Sequence[Example], progress: Progress = quietly) -> Model:
        lessons = _lessons(examples, self._phrases.fit(examples))
        lessons = replace(lessons, ruled_out=merged(map(self._ruled_out.__getitem__, examples)))
        model = replace(self.untrained, settings=self.settings, lessons=lessons, terms=self._terms(examples, progress))
        if not self.settings.tune_reader:
            return model
        model = replace(
            model, reader=tuning.tuned_reader(model.reader, examples, lessons, self.settings.seed, progress)
        )
        # The phrases stay, as they hold in wording that tuning never saw.
        again = _lessons([one.read_by(model) for one in examples], dict(lessons.phrases))
        return replace(model, lessons=replace(again, ruled_out=lessons.ruled_out))

    def _terms(self, examples: Sequence[Example], progress: Progress) -> SiteTerms | None:
        if not (pairs := [(plain(phrase), code) for one in examples for phrase, code in self.pairs(one)]):
            return None
        encoder = load_encoder(self.untrained.encoder)
        normalizer = normalizer_for(self.settings, self.inventory, pairs, encoder, progress=progress)
        return SiteTerms(pairs, self.inventory, lambda: normalizer)

    def model(self, progress: Progress = quietly) -> Model:
        """Fitted to the whole corpus."""
        digest = corpus_hash([one.annotation for one in self.examples])
        return replace(self.fit(self.examples, progress), corpus_hash=digest)


def _lessons(examples: Sequence[Example], phrases: dict[str, str]) -> Lessons:
    formed = [one for one in examples if one.is_answerable]
    wordings, corrections = learn_wordings(formed, phrases), learn_corrections(formed, phrases)
    return Lessons(phrases, wordings, corrections, learn_frames(formed, phrases), learn_refusals(examples, phrases))


def _coded(annotation: Annotation) -> list[Mention]:
    return [one for one in annotation.concepts if annotation.has_answer and one.code]


def _like_the_answer(annotation: Annotation, data: Dataset | None) -> list[Event]:
    """The chart's records of its concepts: for a single one, of the answer's kind."""
    codes = frozenset(one.code for one in annotation.concepts)
    events = data.chart(annotation.patient).events if data and annotation.has_answer and any(codes) else ()
    is_any_kind = len(codes) > 1 or not annotation.answer
    return [one for one in events if (is_any_kind or one.kind == annotation.kind) and one.concept.is_in(codes)]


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
    return Trainer(annotations, data, settings, encoder, progress).model(progress)
