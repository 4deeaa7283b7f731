"""What training learns: the ranker's weights and the likeness weights, as JSON."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

import orjson

from fhirqa.errors import DataError
from fhirqa.normalizer.likeness import Likeness

FORMAT_VERSION = 1
STARTER_FOLDER = Path(__file__).parent / "data" / "starter"
_FILE = "model.json"


@dataclass(frozen=True)
class Model:
    ranker: Mapping[str, float]
    likeness: Likeness
    encoder: str
    corpus_hash: str

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            saved = orjson.loads((folder / _FILE).read_bytes())
            if saved["format_version"] != FORMAT_VERSION:
                raise DataError(
                    f"{folder} has model format {saved['format_version']}; this release reads {FORMAT_VERSION}"
                )
            ranker = {feature: float(weight) for feature, weight in saved["ranker"].items()}
            return cls(ranker, Likeness(tuple(map(float, saved["likeness"]))), saved["encoder"], saved["corpus_hash"])
        except OSError as error:
            raise DataError(f"{folder} is not a model folder: {_FILE} cannot be read ({error.strerror})") from None
        except (ValueError, KeyError, TypeError, AttributeError):
            raise DataError(f"{folder / _FILE} is damaged, or is not a model") from None

    def save(self, folder: Path) -> None:
        saved = {"format_version": FORMAT_VERSION, "encoder": self.encoder, "corpus_hash": self.corpus_hash}
        saved |= {"likeness": self.likeness.weights, "ranker": dict(sorted(self.ranker.items()))}
        folder.mkdir(parents=True, exist_ok=True)
        partial = folder / f"{_FILE}.partial"
        partial.write_bytes(orjson.dumps(saved, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE))
        partial.replace(folder / _FILE)


@cache
def starter_model() -> Model:
    return Model.load(STARTER_FOLDER)
