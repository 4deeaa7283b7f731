"""Which vocabularies a job uses: what a site has taught, the user's files, and the default."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:  # most questions open no vocabulary, and need not import one
    from fhirqa.normalizer.vocabulary.compiled import Vocabulary

Paths = Sequence[str | PathLike[str]]
MODEL_FILE = "model.json"


@dataclass(frozen=True)
class VocabularySources:
    """`vocab` replaces the default vocabulary, and `extend_vocab` comes before it. Each is opened when first used."""

    vocab: tuple[Path, ...] = ()
    extend_vocab: tuple[Path, ...] = ()
    model: Path | None = None
    language: str | None = None  # chooses among the languages of UMLS

    @classmethod
    def of(
        cls,
        vocab: Paths | None = None,
        extend_vocab: Paths | None = None,
        model: str | PathLike[str] | None = None,
        language: str | None = None,
    ) -> Self:
        """From the options of the same names."""
        replacing, extending = (tuple(map(Path, paths or ())) for paths in (vocab, extend_vocab))
        return cls(replacing, extending, Path(model) if model else None, language)

    def resolved(self) -> Self:
        """With absolute paths, and nothing opened."""
        replacing, extending = (tuple(map(Path.resolve, paths)) for paths in (self.vocab, self.extend_vocab))
        return replace(self, vocab=replacing, extend_vocab=extending, model=self.model and self.model.resolve())

    @property
    def paths(self) -> list[Path]:
        return [*self.vocab, *self.extend_vocab, *([self.model / MODEL_FILE] if self.model else [])]

    @cached_property
    def given(self) -> tuple["Vocabulary", ...]:
        """The user's own, the most trusted first. Raises DataError if one cannot be read."""
        if not self.paths:
            return ()
        from fhirqa.normalizer.vocabulary.loading import load_files, load_taught

        files = ((self.extend_vocab, True), (self.vocab, False))
        taught = [load_taught(self.model / MODEL_FILE)] if self.model else []
        return (*taught, *(load_files(paths, self.language, is_extension) for paths, is_extension in files if paths))

    @cached_property
    def all(self) -> tuple["Vocabulary", ...]:
        """With the default, unless it is replaced. Its first use on a machine compiles it."""
        from fhirqa.normalizer.vocabulary.loading import load_default

        return self.given if self.vocab else (*self.given, load_default())

    @property
    def skipped(self) -> Counter[str]:
        """What was left out of the user's files."""
        return sum((one.skipped for one in self.given), Counter())


DEFAULT_SOURCES = VocabularySources()
