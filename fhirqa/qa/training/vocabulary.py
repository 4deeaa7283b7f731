"""Extends the lexicon from a corpus."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache

from fhirqa.normalizer.linking.verify import MODIFIERS
from fhirqa.normalizer.text.words import stem
from fhirqa.qa.execution.operators import SIGNATURES
from fhirqa.qa.parsing.lexicon import lexicon
from fhirqa.qa.training.examples import Example

_TO_CHANGE_A_KNOWN_WORD = 2
_LEAST_SHARE = 0.5


@lru_cache(maxsize=1 << 14)
def _votes(example: Example) -> tuple[frozenset[str], list[tuple[str, str]]]:
    """Its unknown words, and each (word, reading) that would let the parser reach its form."""
    segments = example.readings({})[0]
    unknown = frozenset(one.text for one in segments.leftover)
    if segments.blocked:
        return unknown, []
    if example.right({}):
        return unknown, [(word, "") for word in unknown]
    operators = sorted(
        name for name in {*example.shape.chain, *example.shape.filters} if SIGNATURES[name].required == 1
    )
    carriers = sorted(unknown) or [word for word in example.words if word not in lexicon().glue]
    trials = ((word, reading) for word in carriers for reading in operators + [""] * (not unknown))
    return unknown, [(word, reading) for word, reading in trials if example.right({word: [reading]})]


def learn_lexicon(examples: Sequence[Example]) -> dict[str, list[str]]:
    """A reading is learned where it mends at least half of the questions with that word.

    A number, a modifier or a word that some span holds is never learned as meaning nothing: it may narrow a concept.
    """
    votes: Counter[tuple[str, str]] = Counter()
    uses: Counter[str] = Counter()
    unknown: set[str] = set()
    for example in examples:
        own, proposed = _votes(example)
        unknown |= own
        votes.update(proposed)
        uses.update(example.words)
    in_spans = {word for one in examples for word in one.annotation.phrase.lower().split()}
    learned: dict[str, list[str]] = defaultdict(list)
    for (word, reading), count in sorted(votes.items()):
        is_enough = count >= (1 if word in unknown else _TO_CHANGE_A_KNOWN_WORD) and count >= _LEAST_SHARE * uses[word]
        if is_enough and (reading or (word not in in_spans and not word[0].isdigit() and stem(word) not in MODIFIERS)):
            learned[word].append(reading)
    return dict(learned)
