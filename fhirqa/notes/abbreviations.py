"""Abbreviations that a note defines, as in "chronic kidney disease (CKD)". They outrank the vocabulary's."""

from fhirqa.normalizer.text.wordforms import singular_acronym, word_numbers
from fhirqa.normalizer.vocabulary.compiled import Sense
from fhirqa.notes.terms import Found
from fhirqa.notes.tokens import FULL_STOP, PARENTHESIS, Tokens

_LONGEST = 10


def with_abbreviations(tokens: Tokens, found: list[Found]) -> list[Found]:
    for short, (first, last) in _definitions(tokens).items():
        size, words = len(short), tokens.parts[1::2]
        sense, uses = _meant(words, found, first, last, size), _uses(words, found, short)
        covered = {at + step for at in uses for step in range(size)}
        found = [one for one in found if one.first not in covered and one.last not in covered]
        found += [Found(at, at + size - 1, sense) for at in uses] if sense else []
    return found


def _meant(words: list[str], found: list[Found], first: int, last: int, size: int) -> Sense | None:
    """The concept of the long form from `first` to `last`, which `size` words of its short form follow."""
    listed = next((one.sense for one in found if (one.first, one.last) == (last + 1, last + size)), None)
    if listed and _agrees(listed, words[first : last + 1]):
        return next((one.sense for one in found if (one.first, one.last) == (first, last)), listed)
    # The term that the long form is a kind of. A "diabetes clinic" is no diabetes.
    return next((one.sense for one in found if one.last == last), None)


def _uses(words: list[str], found: list[Found], short: tuple[str, ...]) -> list[int]:
    """Where the short form starts. A longer term that holds it stays as it is."""
    size, spellings = len(short), (short[0], f"{short[0]}s")
    uses = [at for at, word in enumerate(words) if word in spellings and _bare(tuple(words[at : at + size])) == short]
    in_longer = {at for one in found if one.last - one.first >= size for at in range(one.first, one.last + 1)}
    return [at for at in uses if in_longer.isdisjoint(range(at, at + size))]


def _bare(short: tuple[str, ...]) -> tuple[str, ...]:
    return (*short[:-1], singular_acronym(short[-1]))


def _agrees(sense: Sense, long_form: list[str]) -> bool:
    """Whether a name of the concept has most of the long form's words."""
    wanted = word_numbers(" ".join(long_form))
    return any(2 * len(wanted & word_numbers(name)) > len(wanted) for name in sense.names)


def _definitions(tokens: Tokens) -> dict[tuple[str, ...], tuple[int, int]]:
    """The words of each short form, with the first and last word of its long form."""
    parts = tokens.parts
    defined: dict[tuple[str, ...], tuple[int, int]] = {}
    for at in tokens.marked(PARENTHESIS):
        end = at
        while parts[2 * end + 2] in ("-", "/") and 2 * end + 3 < len(parts) and end < at + 2:
            end += 1
        short = tuple(parts[2 * at + 1 : 2 * end + 2 : 2])
        letters = "".join(short)
        if not (at and parts[2 * end + 2].startswith((")", ";", ",")) and 1 < len(letters) <= _LONGEST):
            continue
        if sum(map(str.isupper, letters)) > (len(letters) > 3) and not tokens.marks[at] & FULL_STOP:
            first = _long_form(parts[max(2 * (at - len(letters) - 4), 0) + 1 : 2 * at : 2], "".join(_bare(short)))
            if first is not None:
                defined.setdefault(_bare(short), (at + first, at - 1))
    return defined


def _long_form(words: list[str], letters: str) -> int | None:
    """Counting back from the end: the nearest word that starts like the short form and goes on to spell it."""
    letters = letters.lower()
    for first in range(-1, -len(words) - 1, -1):
        text = " ".join(words[first:]).lower()
        rest = iter(text)
        is_spelled = text[0] == letters[0] and all(letter in rest for letter in letters)
        if is_spelled or sorted(word[0].lower() for word in words[first:]) == sorted(letters):
            return first
    return None
