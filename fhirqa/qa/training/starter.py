"""Rebuilds the starter model from the package's own files: python -m fhirqa.qa.training.starter"""

import hashlib
import random
import sys
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import orjson
from sklearn.linear_model import LogisticRegression

from fhirqa.files.writing import replacing, write_text
from fhirqa.normalizer.linking.catalogue import Catalogue
from fhirqa.normalizer.linking.likeness import Likeness, pair_features
from fhirqa.normalizer.linking.verify import Phrase, Verdict
from fhirqa.normalizer.models.encoder import DEFAULT_ENCODER, Encoder
from fhirqa.normalizer.text.words import fold, words
from fhirqa.qa.execution.operators.conditions import kinds_named
from fhirqa.qa.execution.views import entry_for
from fhirqa.qa.model import STARTER_FOLDER, Model, reader_base
from fhirqa.qa.parsing.ranker import Ranker
from fhirqa.qa.parsing.reading.network import Reader
from fhirqa.qa.training.reader.calibration import familiar_words, fit_ranker
from fhirqa.qa.training.reader.generator import Generator
from fhirqa.qa.training.reader.marked import marked_questions, record_names
from fhirqa.records.model.concept import Concept

QUESTIONS_SEEN, RATE, BATCH = 400_000, 2.5e-3, 24
_RECORDS_IN_A_CHART = 20


def questions_hash() -> str:
    return hashlib.sha256("\n".join(map(str, marked_questions())).encode()).hexdigest()


def fit_reader() -> bytes:
    from fhirqa.qa.training.reader.adapters import Schedule, fit_adapters

    def progress(_: str, done: int, total: int | None) -> None:
        if done % 200 == 0:
            sys.stderr.write(f"{done} of {total} steps\n")

    varied = Generator([one for one in marked_questions() if not one.is_held_out])
    return fit_adapters(varied, Schedule(QUESTIONS_SEEN, RATE, BATCH), reader_base(), progress=progress)


def around(weights: bytes) -> Model:
    """The model that has this reader."""
    questions, encoder = marked_questions(), reader_base()
    familiar = familiar_words(one for one in questions if not one.is_held_out)
    model = Model(
        Reader(weights, encoder), Ranker({}, familiar), fit_likeness(encoder), DEFAULT_ENCODER, questions_hash()
    )
    return replace(model, ranker=fit_ranker([one for one in questions if one.is_held_out], model))


def _pairs(encoder: Encoder) -> Iterator[tuple[str, str, bool]]:
    """Each phrase with its own record, and with the nearest record of a chart that lacks it."""
    generator = random.Random(0)
    named = [
        (phrase, entry_for(min(kinds_named(kind)), Concept(names=(name,)))) for kind, name, phrase in record_names()
    ]
    everything = Catalogue(entry for _, entry in named)
    for phrase, entry in named:
        record = entry.concept.name
        if not set(words(phrase)) <= set(words(record)):
            yield phrase, record, True
        its_kinds = {link.entry for link in everything.link(Phrase(words(phrase))) if link.verdict >= Verdict.DOUBTFUL}
        others = {one.concept.name for one in everything.entries if one.group == entry.group and one not in its_kinds}
        if chart := generator.sample(sorted(others - {record}), min(len(others - {record}), _RECORDS_IN_A_CHART)):
            vectors = encoder.encode([fold(text) for text in (phrase, *chart)])
            yield phrase, chart[int(np.argmax(vectors[1:] @ vectors[0]))], False


def fit_likeness(encoder: Encoder) -> Likeness:
    pairs = list(_pairs(encoder))
    rows = np.concatenate([pair_features(phrase, [name], encoder) for phrase, name, _ in pairs])
    classifier = LogisticRegression(fit_intercept=False, C=10, max_iter=1000).fit(rows, [same for _, _, same in pairs])
    return Likeness(tuple(round(float(weight), 3) for weight in classifier.coef_[0]))


def save(model: Model) -> None:
    with replacing(STARTER_FOLDER / "reader.npz") as file:
        file.write_bytes(model.reader.weights)
        file.chmod(0o644)
    saved = {"corpus_hash": model.corpus_hash, "likeness": model.likeness.weights, "weights": model.ranker.weights}
    saved["familiar"] = " ".join(sorted(model.ranker.familiar))
    write_text(path := STARTER_FOLDER / "ranker.json", orjson.dumps(saved, option=orjson.OPT_INDENT_2).decode() + "\n")
    path.chmod(0o644)


if __name__ == "__main__":
    # The ranker depends on the grammar and the terms, and takes a minute. The reader takes most of an hour.
    save(around((STARTER_FOLDER / "reader.npz").read_bytes() if "--keep-reader" in sys.argv else fit_reader()))
