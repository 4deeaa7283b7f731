"""Compiles each vocabulary once."""

from collections import Counter
from collections.abc import Iterable, Sequence
from hashlib import sha256
from pathlib import Path

import orjson
import Stemmer

from fhirqa.files.writing import cache_folder, write_text
from fhirqa.normalizer.vocabulary.compiled import Vocabulary
from fhirqa.normalizer.vocabulary.default import default_senses, package_files
from fhirqa.normalizer.vocabulary.files import read_vocabulary, source_files

FORMAT_VERSION = 1
_PACKAGE = Path(__file__).parents[2]
# All that decides what is stored: names, aliases and their keys.
_COMPILER = (
    *(f"normalizer/{name}" for name in ("vocabulary/*.py", "text/word*.py", "data/**/*.t*")),
    *("package_data.py", "files/tables.py", "records/model/concept.py", "records/omop/tables.py"),
)


def file_stamps(paths: Iterable[Path]) -> list[tuple[str, int, int]]:
    """What changes when one of the files does."""
    return [(str(path.resolve()), (stat := path.stat()).st_size, stat.st_ctime_ns) for path in paths]


def code_digest(*patterns: str) -> str:
    """Of the package's code and rules in these files, so that what they made is never used by another release."""
    paths = sorted(path for pattern in patterns for path in _PACKAGE.glob(pattern))
    return sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


def compiled_vocabulary(paths: Sequence[Path] = (), language: str | None = None) -> tuple[Path, Counter[str]]:
    """The folder for `Vocabulary.open`, and what was left out of the files. With no files, the default."""
    sources = [file for path in paths for file in source_files(path)] or package_files()
    identity = code_digest(*_COMPILER), Stemmer.version(), file_stamps(sources), language if paths else None
    folder = cache_folder() / f"vocabularies-{FORMAT_VERSION}" / sha256(orjson.dumps(identity)).hexdigest()[:24]
    left_out = folder / "skipped.json"
    if not (Vocabulary.is_saved(folder) and left_out.exists()):
        skipped: Counter[str] = Counter()
        senses = (sense for path in paths for sense in read_vocabulary(path, language, skipped))
        Vocabulary.compile(senses if paths else default_senses()).save(folder)
        write_text(left_out, orjson.dumps(skipped).decode())
    return folder, Counter(orjson.loads(left_out.read_bytes()))


def load_vocabulary(paths: Sequence[Path] = (), language: str | None = None) -> Vocabulary:
    return Vocabulary.open(compiled_vocabulary(paths, language)[0], is_open=not paths)
