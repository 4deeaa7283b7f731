"""The concepts that a note mentions, each with its modifiers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from fhirqa.errors import DataError, UsageError
from fhirqa.normalizer.vocabulary.compiled import Domain, Sense, Vocabulary
from fhirqa.normalizer.vocabulary.sources import Paths, VocabularySources
from fhirqa.notes.abbreviations import with_abbreviations
from fhirqa.notes.context import Context, CueFinder
from fhirqa.notes.medspacy_rules import read_medspacy_rules
from fhirqa.notes.rules import ALLERGEN, LANGUAGES, MODIFIERS, RuleSet, own_rules
from fhirqa.notes.terms import TermFinder
from fhirqa.notes.tokens import FIRST_FREE_BIT, Lexer, Tokens

_KEYS = ("start", "end", "system", "code", "name", "domain", *MODIFIERS, "cues")
_FLAGS = [[bool(bits & bit) for bit in MODIFIERS.values()] for bits in range(1 << len(MODIFIERS))]


class Mention(NamedTuple):
    """Offsets count characters. `sense` is None for a given span that names no concept."""

    start: int
    end: int
    sense: Sense | None
    modifiers: int  # the bits of rules.MODIFIERS
    cues: tuple[str, ...]  # the words or headings that gave them
    sentence: tuple[int, int]

    @property
    def modifier_names(self) -> list[str]:
        return [name for name, bit in MODIFIERS.items() if self.modifiers & bit]

    def to_json(self) -> dict[str, Any]:
        start, end, sense, modifiers, cues, _ = self
        concept = (sense.system, sense.code, sense.name, sense.domain.value) if sense else (None,) * 4
        return dict(zip(_KEYS, (start, end, *concept, *_FLAGS[modifiers], list(cues)), strict=True))


def rule_sets(language: str | None, rule_files: Paths) -> list[RuleSet]:
    """Those that a note's language is chosen among. Rule files replace our cues, and leave our sections."""
    if language and language not in LANGUAGES and not rule_files:
        raise UsageError(
            f"there are context rules for {' and '.join(LANGUAGES)}; for {language!r} give a medspaCy file with --rules"
        )
    own = [own_rules(one) for one in LANGUAGES if language in (None, one)] or [RuleSet(())]
    given = [rule for path in rule_files for rule in read_medspacy_rules(Path(path))]
    return [replace(one, rules=given) for one in own] if given else own


def _fitting(sense: Sense | None, judged: tuple[int, tuple[str, ...]]) -> tuple[int, tuple[str, ...]]:
    """The rash of "Allergies: penicillin (rash)" is no allergen."""
    bits, cues = judged
    if bits & ALLERGEN and sense and sense.domain in (Domain.CONDITION, Domain.PROCEDURE):
        return bits & ~ALLERGEN, cues if bits != ALLERGEN else ()
    return judged


class Extractor:
    def __init__(self, vocabularies: Sequence[Vocabulary], rules: Sequence[RuleSet]) -> None:
        self.skipped: Counter[str] = Counter()  # of the vocabulary files
        self._terms = TermFinder(vocabularies)
        # Each language has two bits: for the words that start its cues, and for those that give it away.
        self._finders = [CueFinder(one, 1 << (FIRST_FREE_BIT + 2 * at)) for at, one in enumerate(rules)]
        marks: dict[str, int] = {}
        for finder in self._finders:
            for mark, words in ((finder.mark, finder.index), (2 * finder.mark, finder.rules.markers)):
                marks |= {word: marks.get(word, 0) | mark for word in words}
        self._lexer = Lexer(marks)

    @classmethod
    def load(
        cls,
        vocab: Paths = (),
        language: str | None = None,
        rules: Paths = (),
        *,
        extend_vocab: Paths = (),
        model: str | PathLike[str] | None = None,
    ) -> Self:
        """`vocab` replaces the default vocabulary, `extend_vocab` adds to it, and so does what a `model` was taught.

        With no `language`, each note is read as English or Dutch.
        """
        chosen, sources = rule_sets(language, rules), VocabularySources.of(vocab, extend_vocab, model, language)
        extractor = cls(sources.all, chosen)
        extractor.skipped = sources.skipped
        return extractor

    def extract(self, text: str, spans: Sequence[Sequence[int]] | None = None) -> list[Mention]:
        """In the order of the text; or, with `spans`, just those, in their order."""
        for start, end in spans or ():
            if not 0 <= start < end <= len(text):
                raise DataError(f"the span [{start}, {end}] is not within the text's {len(text)} characters")
        tokens = self._lexer.read(text)
        if not len(tokens.marks):
            return [Mention(start, end, None, 0, (), (start, end)) for start, end in spans or ()]
        context = Context(tokens, self._language(tokens))
        senses: list[Sense | None]
        if spans is None:
            found = with_abbreviations(tokens, self._terms.find(tokens, context.starts))
            found = sorted((one for one in found if not context.is_heading(one.first, one.last)), key=itemgetter(0))
            firsts, lasts = [one.first for one in found], [one.last for one in found]
            senses = [one.sense for one in found]
            spans = list(zip(tokens.starts[firsts].tolist(), tokens.ends[lasts].tolist(), strict=True))
            domains: list[str | None] = [one.sense.domain for one in found]
        else:
            firsts = tokens.ends[:-1].searchsorted([start for start, _ in spans], "right").tolist()
            lasts = np.maximum(tokens.starts.searchsorted([end for _, end in spans]) - 1, firsts).tolist()
            senses = [next(iter(self._terms.named(text[start:end])), None) for start, end in spans]
            domains = [None] * len(spans)
        if not spans:
            return []
        around = list(map(context.sentence, firsts))
        modifiers = context.modifiers(list(zip(firsts, lasts, domains, strict=True)), around)
        modifiers = list(map(_fitting, senses, modifiers))
        bounds = np.array(around)
        sentences = zip(tokens.starts[bounds[:, 0]].tolist(), tokens.ends[bounds[:, 1] - 1].tolist(), strict=True)
        return [
            Mention(start, end, sense, bits, cues, sentence)
            for (start, end), sense, (bits, cues), sentence in zip(spans, senses, modifiers, sentences, strict=True)
        ]

    def _language(self, tokens: Tokens) -> CueFinder:
        return max(self._finders, key=lambda finder: np.count_nonzero(tokens.marks & 2 * finder.mark))
