"""A site's own terms, as a model's JSON holds them."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, Field

from fhirqa.normalizer.linking.entries import Entry


def _uses_and_entries(row: object) -> object:
    """They are saved as one list."""
    return (row[0], row[1:]) if isinstance(row, list) and row else row


_Concept = Annotated[tuple[int, Annotated[list[Entry], Field(min_length=1)]], BeforeValidator(_uses_and_entries)]


class SavedTerms(BaseModel):
    pairs: list[tuple[str, str]]  # a phrase and its code
    concepts: dict[str, _Concept]  # by code: how often it is used, and its entries


class TermsOfModel(BaseModel):
    """The part of a model that serves notes."""

    terms: SavedTerms | None
