"""The spans of a question that a site has taught: its words for operators, and its names for concepts."""

import re
from collections.abc import Container, Iterator, Mapping
from dataclasses import replace

from fhirqa.normalizer.linking.catalogue import Catalogue
from fhirqa.normalizer.linking.verify import Phrase
from fhirqa.normalizer.text.words import TOKEN, fold, words
from fhirqa.normalizer.vocabulary.terminology import terminology
from fhirqa.qa.parsing.concepts.linking import family_of
from fhirqa.qa.parsing.concepts.site_terms import SiteTerms
from fhirqa.qa.parsing.reading.decoding import NAME, likeliest_roles
from fhirqa.qa.parsing.reading.marks import Stretch
from fhirqa.qa.parsing.reading.network import Reader, Scores
from fhirqa.qa.parsing.roles import CUES, NAMES, Sort
from fhirqa.records.model.chart import Kind

_FOREIGN_FROM = 0.05
_LONGEST_PHRASE, _WORDS_BESIDE = 12, 2


def taught_spans(
    scores: Scores, phrases: Mapping[str, str], terms: SiteTerms | None, catalogue: Catalogue | None
) -> list[Stretch]:
    """The longest first. None cuts into a longer name."""
    question, operators = scores.question, _phrase_spans(scores.question, phrases, catalogue)
    found = list(operators)
    for start, end, phrase in _occurrences(question, terms) if terms else ():
        assert terms
        kinds = terms.kinds(Phrase(words(phrase)), catalogue)
        is_whole = _is_a_whole_name(scores, start, end, operators, kinds)
        if is_whole and not _is_in_a_known_name(question, start, end, catalogue):
            found.append((start, end, name_role(scores, start, end, kinds[0] if kinds else None)))
    return sorted(found, key=lambda one: one[0] - one[1])


def reread(scores: Scores, phrases: Mapping[str, str], terms: SiteTerms | None, reader: Reader) -> Scores:
    """A word that the reader does not know misleads it about the others, so it reads "min" in place of "best"."""
    question, plain, at = scores.question, "", 0
    places = dict[int, int]()  # where each character that is kept now stands
    for start, end, said in (*sorted(_plainer_words(scores, phrases, terms)), (len(question), len(question), "")):
        if start >= at:
            places |= {one: len(plain) + one - at for one in range(at, start)}
            plain, at = plain + question[at:start] + said, end
    if plain == question or not plain.strip():
        return scores
    other = reader.read(plain)
    rows = {word.start: number for number, word in enumerate(other.words)}
    roles, opens = scores.roles.copy(), scores.opens.copy()
    for number, word in enumerate(scores.words):
        if (row := rows.get(places.get(word.start, -1))) is not None:
            roles[number], opens[number] = other.roles[row], other.opens[row]
    return replace(scores, roles=roles, opens=opens, sorts=other.sorts)


def _plainer_words(scores: Scores, phrases: Mapping[str, str], terms: SiteTerms | None) -> Iterator[Stretch]:
    """For an operator its role's name, and for a name that makes the question seem not clinical, the record's."""
    seems_foreign = scores.sorts[list(Sort).index(Sort.OTHER)] >= _FOREIGN_FROM
    for start, end, role in taught_spans(scores, phrases, terms if seems_foreign else None, None):
        if role not in (NAME, *NAMES):
            yield start, end, role.replace("_", " ")
        elif terms and (meant := terms.meant(Phrase(words(scores.question[start:end])))):
            yield start, end, re.split(r"[,/(\[]", meant[0].concept.name)[0]


def _phrase_spans(question: str, phrases: Mapping[str, str], catalogue: Catalogue | None) -> list[Stretch]:
    found = _occurrences(question, phrases) if phrases else ()
    return [
        (start, end, phrases[one])
        for start, end, one in found
        if not _is_in_a_known_name(question, start, end, catalogue)
    ]


def name_role(scores: Scores, start: int, end: int, kind: Kind | None) -> str:
    """The reader says what sort of thing a name is, unless it took the words for no name."""
    if kind is None or NAME in _read_as(scores, start, end):
        return NAME
    return next((role for role, kinds in NAMES.items() if family_of(kinds[0]) == family_of(kind)), NAME)


def _occurrences(question: str, phrases: Container[str]) -> Iterator[tuple[int, int, str]]:
    tokens = list(TOKEN.finditer(question))
    spellings = [fold(one[0]) for one in tokens]
    for first in range(len(tokens)):
        for last in range(first, min(first + _LONGEST_PHRASE, len(tokens))):
            if (phrase := " ".join(spellings[first : last + 1])) in phrases:
                yield tokens[first].start(), tokens[last].end(), phrase


def _read_as(scores: Scores, start: int, end: int) -> list[str]:
    return [role for word, role in zip(scores.words, likeliest_roles(scores), strict=True) if start <= word.start < end]


def _is_in_a_known_name(question: str, start: int, end: int, catalogue: Catalogue | None) -> bool:
    """ "Best" chooses no result in "best motor response"."""
    spelled = catalogue.names_in(question) if catalogue else []
    if any(first <= start and end <= last and last - first > end - start for first, last in spelled):
        return True
    starts = [one.start() for one in TOKEN.finditer(question, 0, start)][-_WORDS_BESIDE:]
    ends = [one.end() for one in TOKEN.finditer(question, end)][:_WORDS_BESIDE]
    wider = {words(question[first:last]) for first in (*starts, start) for last in (end, *ends)}
    return any(terminology().named(one) for one in wider if len(one) > len(words(question[start:end])))


def _is_a_whole_name(scores: Scores, start: int, end: int, operators: list[Stretch], kinds: list[Kind]) -> bool:
    """`kinds` are those of the chart's records that the site means by it."""
    roles = likeliest_roles(scores)
    inside = [at for at, word in enumerate(scores.words) if start <= word.start < end]
    if not inside:
        return False
    # "Allergies" stays every allergy, though one patient's were all to peanuts.
    own = {roles[at] for at in inside} - {""}
    cues = [CUES[role] for role in own & CUES.keys()]
    if cues and (not kinds or (len(cues) == len(own) and all(kinds[0] in one.kinds for one in cues))):
        return False

    def continues(beside: int, later: int) -> bool:
        if not 0 <= beside < len(roles) or roles[beside] != NAME or scores.opens[later] >= 1 / 2:
            return False
        return not any(first <= scores.words[beside].start < last for first, last, _ in operators)

    return not (continues(inside[0] - 1, inside[0]) or continues(inside[-1] + 1, inside[-1] + 1))
