"""What training learns. A model folder holds JSON and plain arrays, never a pickle."""

import hashlib
import io
import zipfile
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import orjson

from fhirqa.errors import DataError, FormError, UsageError
from fhirqa.files.reading import read_bytes
from fhirqa.files.writing import check_writable, locked, replacing, write_text
from fhirqa.normalizer.linking.likeness import Likeness
from fhirqa.normalizer.models.encoder import DEFAULT_ENCODER, OnnxEncoder, load_encoder
from fhirqa.normalizer.models.inventory import Inventory, Normalizer
from fhirqa.normalizer.models.trained import Settings, normalizer_for
from fhirqa.qa.parsing.concepts.site_terms import SiteTerms
from fhirqa.qa.parsing.lessons import Lessons
from fhirqa.qa.parsing.ranker import Ranker
from fhirqa.qa.parsing.reading.network import Reader
from fhirqa.qa.parsing.roles import ROLES, Sort

if TYPE_CHECKING:
    from fhirqa.qa.model_file import SavedNormalizer, SavedReader

STARTER_FOLDER = Path(__file__).parent / "data" / "starter"
_FILE = "model.json"
_NORMALIZER, _READER = "normalizer", "reader"
_READER_OUTPUTS = " ".join([*ROLES[1:], *Sort])


@dataclass(frozen=True)
class Model:
    reader: Reader
    ranker: Ranker
    likeness: Likeness
    encoder: str
    corpus_hash: str
    settings: Settings = field(default_factory=Settings)
    lessons: Lessons = field(default_factory=Lessons)
    terms: SiteTerms | None = None

    @staticmethod
    def load(folder: str | PathLike[str], encoder: str | None = None) -> "Model":
        """`encoder` is where the model's encoder is on this machine. What the folder lacks is the package's."""
        from fhirqa.qa.model_file import read_model

        path = Path(folder, _FILE)
        try:
            saved = read_model(path)
            starter = starter_model(encoder := encoder or saved.encoder)
            return replace(
                starter,
                reader=_reader(saved.reader, path.parent, starter.reader) if saved.reader else starter.reader,
                likeness=Likeness(saved.likeness) if saved.likeness else starter.likeness,
                corpus_hash=saved.corpus_hash,
                settings=saved.settings,
                lessons=Lessons.from_json(saved.lessons),
                terms=_terms(saved.terms, path.parent, saved.settings, encoder) if saved.terms else None,
            )
        except OSError as error:
            raise DataError(
                f"{folder} is not a model folder: {Path(error.filename).name} cannot be read ({error.strerror})"
            ) from None
        except (ValueError, KeyError, TypeError, AttributeError, FormError, UsageError):
            raise DataError(f"{path} is damaged, or is not a model; `qa train` makes one") from None

    def save(self, folder: str | PathLike[str]) -> None:
        with locked(path := check_folder(folder)):  # else two at once would remove each other's arrays
            self._write(path)

    def _write(self, path: Path) -> None:
        """The arrays go under a new name first, so that a model already there is whole until the last step."""
        from fhirqa.qa.model_file import FORMAT_VERSION

        starter, folder = starter_model(self.encoder), path.parent
        saved: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "encoder": self.encoder,
            "corpus_hash": self.corpus_hash,
            "settings": asdict(self.settings),
            "likeness": self.likeness.weights if self.likeness != starter.likeness else None,
            "reader": None,
            "terms": None,
            "lessons": self.lessons.to_json(),
        }
        if self.reader.weights != starter.reader.weights:
            saved["reader"] = {
                "arrays": _write_arrays(folder, _READER, self.reader.weights),
                "outputs": _READER_OUTPUTS,
            }
        if self.terms:
            inventory, buffer = self.terms.inventory, io.BytesIO()
            np.savez(buffer, allow_pickle=False, **self.terms.normalizer.arrays)
            concepts = {code: [inventory.uses[code], *map(asdict, inventory.entries[code])] for code in inventory.codes}
            name = _write_arrays(folder, _NORMALIZER, buffer.getvalue())
            saved["terms"] = {"arrays": name, "pairs": self.terms.pairs, "concepts": concepts}
        write_text(path, orjson.dumps(saved, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE).decode())
        used = {saved[part]["arrays"] for part in ("reader", "terms") if saved[part]}
        for stale in (file for part in (_NORMALIZER, _READER) for file in folder.glob(f"{part}-*.npz")):
            if stale.name not in used:
                stale.unlink()


def check_folder(folder: str | PathLike[str]) -> Path:
    """The model's file in it. Raises UsageError if saving there would overwrite something else."""
    path = Path(folder, _FILE)
    if path.parent.is_file() or (path.is_file() and b'"corpus_hash"' not in read_bytes(path)[:1000]):
        raise UsageError(f"{folder} holds something that is not a model; name another folder")
    check_writable(path)
    return path


def _name_of(part: str, arrays: bytes) -> str:
    return f"{part}-{hashlib.sha256(arrays).hexdigest()[:16]}.npz"


def _write_arrays(folder: Path, part: str, arrays: bytes) -> str:
    with replacing(folder / (name := _name_of(part, arrays))) as file:
        file.write_bytes(arrays)
    return name


def _read_arrays(folder: Path, part: str, name: str) -> bytes:
    arrays = (folder / Path(name).name).read_bytes()
    if _name_of(part, arrays) != name:
        raise ValueError
    return arrays


def _reader(saved: "SavedReader", folder: Path, starter: Reader) -> Reader:
    if saved.outputs != _READER_OUTPUTS:
        raise DataError(f"{folder}: its tuned reader has other roles than this release; train it again")
    return Reader(_read_arrays(folder, _READER, saved.arrays), starter.encoder)


def _terms(saved: "SavedNormalizer", folder: Path, settings: Settings, encoder: str) -> SiteTerms:
    content, pairs = _read_arrays(folder, _NORMALIZER, saved.arrays), saved.pairs
    inventory = Inventory(
        (code, entry, uses * (not number))
        for code, (uses, entries) in saved.concepts.items()
        for number, entry in enumerate(entries)
    )

    def load() -> Normalizer:
        try:
            return normalizer_for(
                settings,
                inventory,
                pairs,
                load_encoder(encoder),
                dict(np.load(io.BytesIO(content), allow_pickle=False)),
            )
        except (ValueError, KeyError, RuntimeError, zipfile.BadZipFile):
            raise DataError(f"{folder}: its normaliser does not fit this release or encoder; train it again") from None

    return SiteTerms(pairs, inventory, load)


def reader_base(encoder: str = "") -> OnnxEncoder:
    """The adapters fit the default encoder alone, or a copy of it in a folder."""
    own = load_encoder(encoder or DEFAULT_ENCODER)
    base = own if isinstance(own, OnnxEncoder) else load_encoder(DEFAULT_ENCODER)
    assert isinstance(base, OnnxEncoder)
    return base


@cache
def starter_model(encoder: str = "") -> Model:
    saved = orjson.loads((STARTER_FOLDER / "ranker.json").read_bytes())
    reader = Reader((STARTER_FOLDER / "reader.npz").read_bytes(), reader_base(encoder))
    ranker = Ranker(saved["weights"], frozenset(saved["familiar"].split()))
    return Model(reader, ranker, Likeness(tuple(saved["likeness"])), encoder or DEFAULT_ENCODER, saved["corpus_hash"])
