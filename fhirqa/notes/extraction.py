"""The concepts that a note mentions, each with its modifiers."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from operator import itemgetter
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from fhirqa.errors import DataError, UsageError
from fhirqa.normalizer.text.wordforms import LISTS
from fhirqa.normalizer.vocabulary.compiled import Domain, Sense, Vocabulary
from fhirqa.normalizer.vocabulary.sources import Paths, VocabularySources
from fhirqa.notes.abbreviations import with_abbreviations
from fhirqa.notes.ambiguity import ambiguous_words, read_in_context
from fhirqa.notes.compounds import heads, with_compounds
from fhirqa.notes.context import PLAIN, Context, Judgement
from fhirqa.notes.cues import CueIndex
from fhirqa.notes.rules import (
    ALLERGEN,
    EVERY_MODIFIER,
    LANGUAGES,
    MODIFIERS,
    PLANNED,
    TAKEN,
    VACCINE,
    RuleSet,
    own_rules,
)
from fhirqa.notes.senses import drug_and_test, is_drug
from fhirqa.notes.terms import Found, TermFinder
from fhirqa.notes.tokens import AMBIGUOUS, FIRST_FREE_BIT, HEAD, HONORIFIC, SHORT, Lexer, Tokens

_KEYS = ("start", "end", "system", "code", "name", "domain", *MODIFIERS, "planned", "relatives", "cues")
_FLAGS = [[bool(bits & bit) for bit in MODIFIERS.values()] for bits in range(1 << len(MODIFIERS))]


class Mention(NamedTuple):
    """Offsets count characters. `sense` is None for a given span that names no concept."""

    start: int
    end: int
    sense: Sense | None
    modifiers: int  # the bits of rules.MODIFIERS
    cues: tuple[str, ...]  # the words or headings that gave them
    sentence: tuple[int, int]
    relatives: tuple[str, ...] = ()  # whose it is, where the note says: "mother", "paternal uncle"
    is_planned: bool = False  # it is hypothetical only for being ordered, advised or still to be done

    @property
    def modifier_names(self) -> list[str]:
        return [name for name, bit in MODIFIERS.items() if self.modifiers & bit]

    def to_json(self) -> dict[str, Any]:
        start, end, sense, modifiers, cues, _, relatives, is_planned = self
        concept = (sense.system, sense.code, sense.name, sense.domain.value) if sense else (None,) * 4
        values = start, end, *concept, *_FLAGS[modifiers], is_planned, list(relatives), list(cues)
        return dict(zip(_KEYS, values, strict=True))


class Parsed(NamedTuple):
    """A note, ready for mentions to be found or judged in it. One with no words has no context."""

    tokens: Tokens
    context: Context | None


def rule_sets(language: str | None, rule_files: Paths) -> list[RuleSet]:
    """Those that a note's language is chosen among. Rule files replace our cues, and leave our sections."""
    if language and language not in LANGUAGES and not rule_files:
        raise UsageError(
            f"there are context rules for {' and '.join(LANGUAGES)}; for {language!r} give a medspaCy file with --rules"
        )
    own = [own_rules(one) for one in LANGUAGES if language in (None, one)] or [RuleSet(())]
    if not rule_files:
        return own
    from fhirqa.notes.medspacy_rules import read_medspacy_rules  # pydantic is slow to import

    given = [rule for path in rule_files for rule in read_medspacy_rules(Path(path))]
    return [replace(one, rules=given) for one in own]


class Extractor:
    def __init__(self, vocabularies: Sequence[Vocabulary], rules: Sequence[RuleSet]) -> None:
        self.skipped: Counter[str] = Counter()  # of the vocabulary files
        self._terms = TermFinder(vocabularies)
        # Each language has a bit for the words that give it away.
        self._languages = {1 << (FIRST_FREE_BIT + at): one for at, one in enumerate(rules)}
        self._indexes = cache(lambda mark: CueIndex(self._languages[mark]))
        marked: list[tuple[int, Iterable[str]]] = [(mark, one.markers) for mark, one in self._languages.items()]
        marked += [(HEAD, heads()), *((SHORT, one.abbreviations) for one in rules)]
        if self._terms.has_default:
            marked += [(AMBIGUOUS, ambiguous_words()), (HONORIFIC, LISTS["honorifics"])]
        self._lexer = Lexer(marked)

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
        return self.mentions_in(self.parse(text), spans)

    def parse(self, text: str) -> Parsed:
        tokens = self._lexer.read(text)
        if not len(tokens.starts):
            return Parsed(tokens, None)
        language = max(self._languages, key=lambda mark: np.count_nonzero(tokens.marks & mark))
        return Parsed(tokens, Context(tokens, self._indexes(language)))

    def mentions_in(self, note: Parsed, spans: Sequence[Sequence[int]] | None = None) -> list[Mention]:
        """As `extract`, for a caller who comes back to a note with spans that lie within it."""
        tokens, context = note
        if not context:
            return [Mention(start, end, None, 0, (), (start, end)) for start, end in spans or ()]
        return self._found(tokens, context) if spans is None else self._given(tokens, context, spans)

    def _found(self, tokens: Tokens, context: Context) -> list[Mention]:
        found = with_abbreviations(tokens, self._terms.find(tokens, context.starts))
        found = read_in_context(tokens, found, self._terms, context.sentence)
        found = with_compounds(tokens, found, self._terms, context.starts)
        found = sorted(context.outside_headings(found), key=itemgetter(0))
        starts, ends = tokens.starts, tokens.ends
        return [
            Mention(starts[one.first], ends[one.last], one.sense, 0, (), sentence)
            if judged is PLAIN
            else self._modified(tokens, one, (starts[one.first], ends[one.last]), judged, sentence)
            for one, (judged, sentence) in zip(found, context.judge(found), strict=True)
            if not one.needs or judged.states & one.needs
        ]

    def _given(self, tokens: Tokens, context: Context, spans: Sequence[Sequence[int]]) -> list[Mention]:
        found = []
        for start, end in spans:
            first = min(bisect_right(tokens.ends, start), len(tokens.ends) - 1)
            sense = next(iter(self._terms.named(tokens.text[start:end])), None)
            found.append(Found(first, max(bisect_left(tokens.starts, end) - 1, first), sense))
        order = sorted(range(len(found)), key=lambda at: found[at].first)
        judged = dict(zip(order, context.judge([found[at] for at in order], are_given=True), strict=True))
        return [self._modified(tokens, found[at], (span[0], span[1]), *judged[at]) for at, span in enumerate(spans)]

    def _modified(
        self, tokens: Tokens, found: Found, span: tuple[int, int], judged: Judgement, sentence: tuple[int, int]
    ) -> Mention:
        states, cues, relatives = judged
        sense = self._drug(tokens, found, states) if states & (VACCINE | TAKEN | ALLERGEN) else found.sense
        return Mention(*span, sense, states & EVERY_MODIFIER, cues, sentence, relatives, bool(states & PLANNED))

    def _drug(self, tokens: Tokens, found: Found, states: int) -> Sense | None:
        """Among vaccines, "tetanus" is a vaccine; and among drugs, "potassium" is no test."""
        sense, words = found.sense, tokens.words(found.first, found.last)
        if sense and sense.domain is Domain.CONDITION and states & VACCINE:
            return next(
                iter(self._terms.named(f"{words} vaccine") or self._terms.named(f"{sense.name} vaccine")), sense
            )
        rivals = drug_and_test(self._terms.named(words)) if sense and sense.domain is Domain.MEASUREMENT else None
        return rivals[0] if rivals and is_drug(tokens, found.first, found.last) is not False else sense
