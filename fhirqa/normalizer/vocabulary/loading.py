"""Compiles each vocabulary once."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import orjson
import Stemmer

from fhirqa.normalizer.cache import Arrays, cached, code_digest, digest, file_stamps, packed
from fhirqa.normalizer.vocabulary.compiled import Sense, Vocabulary
from fhirqa.normalizer.vocabulary.default import as_written, default_senses
from fhirqa.normalizer.vocabulary.files import read_vocabulary, source_files
from fhirqa.normalizer.vocabulary.published import package_files
from fhirqa.normalizer.vocabulary.sources import VocabularySources
from fhirqa.normalizer.vocabulary.taught import taught_senses

# All that decides what is stored: names, aliases and their keys.
_COMPILER = (
    *(f"normalizer/{name}" for name in ("vocabulary/*.py", "text/word*.py", "data/**/*.t*")),
    *("package_data.py", "files/tables.py", "records/model/concept.py", "records/omop/tables.py"),
)


def load_default() -> Vocabulary:
    def senses(_: Counter[str]) -> Iterable[Sense]:
        logging.getLogger(__name__).info("Compiling the default vocabulary. This is done once, and takes about 15 s.")
        return default_senses()

    return Vocabulary(_compiled(package_files(), None, senses), is_default=True)


def load_files(paths: Sequence[Path], language: str | None, is_extension: bool) -> Vocabulary:
    """What extends the default is read as that is: not by names that are mostly an everyday word."""

    def senses(skipped: Counter[str]) -> Iterable[Sense]:
        found = (sense for path in paths for sense in read_vocabulary(path, language, skipped))
        return map(as_written, found) if is_extension else found

    files = [file for path in paths for file in source_files(path)]
    return Vocabulary(_compiled(files, (language, is_extension), senses))


def load_taught(model_file: Path) -> Vocabulary:
    """It is small, and holds a site's own wording, so it is not cached."""
    return Vocabulary.compile(taught_senses(model_file))


def identity_of(sources: VocabularySources) -> object:
    """Changes with the vocabularies' contents. The default's files are known by size, so that a store may be moved."""
    given = [file for path in (*sources.vocab, *sources.extend_vocab) for file in source_files(path)]
    default = [(path.name, path.stat().st_size) for path in package_files()]
    return Stemmer.version(), default, len(sources.vocab), file_stamps(given)


def _compiled(files: Iterable[Path], settings: object, read: Callable[[Counter[str]], Iterable[Sense]]) -> Arrays:
    def make() -> Arrays:
        skipped: Counter[str] = Counter()
        return Vocabulary.compile(read(skipped)).arrays | {"skipped": packed(skipped)}

    identity = code_digest(*_COMPILER), Stemmer.version(), file_stamps(files), settings
    return cached("vocabularies", digest(orjson.dumps(identity)), make)
