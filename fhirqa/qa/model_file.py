"""Reads a model's JSON, of this format or the first."""

from pathlib import Path
from typing import Any

import orjson
from pydantic import BaseModel

from fhirqa.errors import DataError
from fhirqa.files.schemas import conforming
from fhirqa.normalizer.models.inventory import plain
from fhirqa.normalizer.models.trained import Settings
from fhirqa.normalizer.saved_terms import SavedTerms
from fhirqa.qa.parsing.reshaping import roles_for
from fhirqa.qa.parsing.roles import UNMARKED

FORMAT_VERSION = 2
# Format 1 gave words operators, and these have no role of their own.
_ROLE_OF = {"is_increasing": "up", "is_decreasing": "down", "is_current": "current", "is_open": "current"}
_ROLE_OF |= {"is_healed": "end", "end_time": "end", "end_reason": "end", "time_since_end": "end", "name": UNMARKED}
_ROLE_OF |= dict.fromkeys(("delta", "exists", "summary", "each", "only"), UNMARKED)


class SavedReader(BaseModel):
    arrays: str  # the name of their file
    outputs: str


class SavedNormalizer(SavedTerms):
    arrays: str


class SavedModel(BaseModel):
    """What is None is the package's own."""

    encoder: str
    corpus_hash: str
    settings: Settings
    likeness: tuple[float, ...] | None
    reader: SavedReader | None
    terms: SavedNormalizer | None
    lessons: dict[str, Any]


def read_model(path: Path) -> SavedModel:
    saved = _migrated(orjson.loads(path.read_bytes()))
    if (version := saved["format_version"]) != FORMAT_VERSION:
        raise DataError(f"{path.parent} has model format {version!r}; this release reads 1 and {FORMAT_VERSION}")
    return conforming(SavedModel, saved, f"{path} is damaged")


def _migrated(saved: dict[str, Any]) -> dict[str, Any]:
    """The ranker's weights are left behind: they chose among candidates that this parser does not make."""
    if saved["format_version"] != 1:
        return saved
    roles = {plain(word): _role(readings) for word, readings in saved["lexicon"].items()}
    phrases = {word: role for word, role in roles.items() if role is not None}
    lessons = {"phrases": phrases, "wordings": {}, "corrections": {}, "frames": saved["frames"]}
    return saved | {"format_version": 2, "reader": None, "lessons": lessons}


def _role(readings: list[str]) -> str | None:
    """Of its first reading that a role says. The latest is taken anyway, so any other reading comes before that."""
    operators = sorted((name for one in readings for name in one.split()), key=lambda name: name == "latest")
    roles = [role for name in operators for role in ([_ROLE_OF[name]] if name in _ROLE_OF else roles_for(name)[:1])]
    return next(filter(None, roles), UNMARKED) if roles or not operators else None
