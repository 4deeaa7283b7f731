"""Finds a question's subject in the story that is told before it."""

from dataclasses import replace

from fhirqa.normalizer.linking.catalogue import Catalogue
from fhirqa.qa.parsing.composition.queries import SUBJECTS
from fhirqa.qa.parsing.concepts.linking import is_charted
from fhirqa.qa.parsing.reading.decoding import markings, without_sorts
from fhirqa.qa.parsing.reading.marks import Marking, Stretch
from fhirqa.qa.parsing.reading.network import Reader
from fhirqa.qa.parsing.roles import NAMES, PEOPLE, UNANSWERABLE, Sort
from fhirqa.qa.parsing.wording import has_word, small_words


def _points_back(marking: Marking) -> bool:
    """ "How old was I then?" does, and "how old am I?" is whole as it stands."""
    is_whole = marking.of(*SUBJECTS) or (marking.of("age") and "was" not in marking.unmarked)
    return (
        not is_whole and marking.sort is not Sort.SAME and not small_words("points_back").isdisjoint(marking.unmarked)
    )


def told_of(marking: Marking, reader: Reader, catalogue: Catalogue) -> list[Stretch]:
    """In "I broke my wrist once. When was that?" the story is no aside, as nothing else names a subject."""
    if not _points_back(marking) or any(has_word(one.text, "other_people") for one in marking.asides):
        return []
    found = [
        replace(one, start=aside.start + one.start, end=aside.start + one.end)
        for aside in marking.asides
        for one in markings(without_sorts(reader.read(aside.text), UNANSWERABLE))[0].marks
        if one.role in (*NAMES, *PEOPLE, "relative", "family", "not")
    ]
    names = [one for one in found if one.role in NAMES]
    is_clear = len(names) == 1 and all(one.role != "not" for one in found) and is_charted(names[0].text, catalogue)
    return [(one.start, one.end, one.role) for one in found] if is_clear else []
