"""Whether a run can read a note's language. The wrong vocabulary finds little, and most of that matches."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache

from fhirqa.errors import DataError
from fhirqa.normalizer.vocabulary.compiled import Vocabulary
from fhirqa.notes.rules import LANGUAGES
from fhirqa.package_data import phrases, read_toml

ENGLISH = "English"
VOCABULARY_ADVICE = (
    "give --vocab a vocabulary in that language: UMLS's MRCONSO.RRF, Athena's CONCEPT.csv with its synonyms, or a CSV "
    "with the columns system, code and term; and give --encoder a multilingual model, such as "
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
)

_RULES = read_toml("overlap/data/languages.toml")
_WORDS = {language: frozenset(phrases(listing)) for language, listing in _RULES["words"].items()}
_LANGUAGE_OF = {word: language for language, own in reversed(_WORDS.items()) for word in own}
_OTHER_SCRIPT = "a language that is not written in Latin letters"
_OTHER_LETTERS = re.compile(r"[^\W\d_\x00-\u024f\u1e00-\u1eff]+")
_SAMPLE = 1500  # characters
_FEWEST_WORDS = 2  # one may be a name, as in "Dr. van Dyke"
_MOST_LEFT_OUT = 0.1  # of the notes
_ENOUGH_NOTES = 200  # to stop before the end


class LanguageError(DataError):
    """Too many notes are in a language that the run cannot read."""


def language_of(text: str) -> str:
    """English, unless the start of the text shows another."""
    sample = text[:_SAMPLE]
    if not sample.isascii() and 2 * sum(map(len, _OTHER_LETTERS.findall(sample))) > sum(map(str.isalpha, sample)):
        return _OTHER_SCRIPT
    counts = Counter(filter(None, map(_LANGUAGE_OF.get, sample.lower().split())))
    # "Of", "no" and "on" are words of other languages too, so English must be outdone, not just equalled.
    english = counts.pop(ENGLISH, 0)
    return counts.most_common(1)[0][0] if counts.total() >= max(english + 1, _FEWEST_WORDS) else ENGLISH


class Readable:
    """`chosen`: the user has named the notes' language. `has_rules`: they have brought context rules."""

    def __init__(self, vocabularies: Sequence[Vocabulary], chosen: str | None, has_rules: bool) -> None:
        self._own = [one for one in vocabularies if not one.is_default and len(one)]
        self._is_english, self._has_rules = chosen == "en", has_rules
        self.lack = cache(self._lack)

    def language(self, text: str) -> str:
        return ENGLISH if self._is_english else language_of(text)

    def _lack(self, language: str) -> str:
        """What is missing to read it: "vocabulary", "context rules" or nothing."""
        if language == ENGLISH:
            return ""
        if all(_is_english_rather_than(language, one) for one in self._own):
            return "vocabulary"
        return "" if self._has_rules or _RULES["codes"].get(language) in LANGUAGES else "context rules"


def _is_english_rather_than(language: str, vocabulary: Vocabulary) -> bool:
    """By the short words in its names. One that has none is taken on trust."""
    spellings = vocabulary.spellings
    if language == _OTHER_SCRIPT:
        return not any(map(_OTHER_LETTERS.match, spellings))
    english, own = (len(_WORDS[one] & spellings) for one in (ENGLISH, language))
    return english > 2 * own + 1


def check_languages(languages: Counter[tuple[str, str]], is_final: bool) -> None:
    """`languages` counts the notes in each, with what is lacking to read it. A few such notes are only left out."""
    unreadable = Counter({key: count for key, count in languages.items() if key[1]})
    count, notes = unreadable.total(), languages.total()
    if count <= (_MOST_LEFT_OUT * notes if is_final else max(notes / 2, _ENOUGH_NOTES)):
        return
    ((language, lack), _), *_ = unreadable.most_common()
    found = f"{count:,} of the {notes:,} notes read are not in English, but mostly in {language}"
    if lack == "vocabulary":
        raise LanguageError(
            f"{found}, and the vocabulary is English, so the figures would be wrong; {VOCABULARY_ADVICE}. "
            "If they are English after all, give --language en"
        )
    raise LanguageError(
        f"{found}, for which there are no context rules, so what they deny would count as said; "
        "give --rules a medspaCy ConText file for that language"
    )
