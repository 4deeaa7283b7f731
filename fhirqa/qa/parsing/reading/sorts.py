"""What the words settle of a question's sort, and whether it is about one patient or many."""

import re
from dataclasses import replace
from functools import lru_cache

from fhirqa.qa.parsing.reading.decoding import without_sorts
from fhirqa.qa.parsing.reading.network import Scores
from fhirqa.qa.parsing.roles import OF_A_POPULATION, YES_OR_NO, Sort
from fhirqa.qa.parsing.wording import small_words

_CLAUSE_END = re.compile(r"[.,;:?!-]\s+\S")
_PEOPLE_WITH_SOMETHING = ("ics", "ers", "ives", "olds", "ors")  # diabetics, smokers, survivors
_PATIENTS, _EVER = (list(Sort).index(one) for one in (Sort.PATIENTS, Sort.EVER))


def is_about_many(scores: Scores) -> bool:
    return bool(sum(own for sort, own in zip(Sort, scores.sorts, strict=True) if sort in OF_A_POPULATION) > 1 / 2)


def is_bare_criterion(scores: Scores) -> bool:
    """ "K > 6 ever" asks who, of a population, and whether, of one patient."""
    said = [word.text for word in scores.words]
    names_many = any(word in small_words("of_many") or word.endswith(_PEOPLE_WITH_SOMETHING) for word in said)
    return bool(scores.sorts.argmax() == _PATIENTS) and not names_many


@lru_cache(maxsize=256)  # markings are kept for the very same scores
def with_known_sort(scores: Scores) -> Scores:
    """For one chart. One clause that opens with "what was" or "which of" wants no yes or no."""
    if not scores.sorts.all():  # it has been given
        return scores
    if is_bare_criterion(scores):
        sorts = scores.sorts.copy()
        sorts[_EVER], sorts[_PATIENTS] = sorts[_EVER] + sorts[_PATIENTS], 0
        return replace(scores, sorts=sorts)
    opening = " ".join(word.text for word in scores.words[:2])
    is_open = opening in small_words("opens_no_verdict") and not _CLAUSE_END.search(scores.question)
    return without_sorts(scores, YES_OR_NO) if is_open else scores
