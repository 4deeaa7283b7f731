"""Fits a normaliser of the kind asked for, or restores one from its arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from fhirqa.errors import DataError, UsageError
from fhirqa.normalizer.models.encoder import Encoder
from fhirqa.normalizer.models.inventory import Inventory, Normalizer, Pair, Progress, quietly

NORMALIZERS = ("hybrid", "cnn", "rnn")


@dataclass(frozen=True)
class Settings:
    normalizer: str = "hybrid"
    pretrained: bool = False  # word vectors from the encoder, for the CNN and the RNN
    epochs: int = 50
    seed: int = 0
    tune_reader: bool = False  # also fit the question reader's adapters

    def __post_init__(self) -> None:
        if self.normalizer not in NORMALIZERS:
            raise UsageError(f"unknown normaliser {self.normalizer!r}; choose one of {', '.join(NORMALIZERS)}")
        if self.epochs < 1 or not 0 <= self.seed < 2**32:
            raise UsageError("epochs must be 1 or more, and the seed from 0 to 4294967295")


def normalizer_for(
    settings: Settings,
    inventory: Inventory,
    pairs: Sequence[Pair],
    encoder: Encoder,
    arrays: Mapping[str, NDArray[Any]] | None = None,
    progress: Progress = quietly,
) -> Normalizer:
    if settings.normalizer == "hybrid":
        from fhirqa.normalizer.models.hybrid import Hybrid

        return Hybrid(inventory, pairs, encoder, arrays)
    try:
        from fhirqa.normalizer.models.neural import Neural
    except ImportError:
        raise DataError(
            f"the {settings.normalizer} normaliser needs the extra `neural`: pip install 'fhirqa[neural]'"
        ) from None
    neural = Neural(
        settings.normalizer, inventory, pairs, encoder if settings.pretrained else None, settings.seed, arrays
    )
    if not arrays:
        neural.fit(settings.epochs, progress)
    return neural
