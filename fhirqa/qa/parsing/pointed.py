"""Words that most questions can do without, and that are the point of some."""

import re

from fhirqa.qa.parsing.ranker import Candidate
from fhirqa.qa.parsing.segments import Segments, Trigger
from fhirqa.records.model.chart import RESULTS, Kind

_OWNED = re.compile(r"(?i)(?:\b(?:her|his|their)|\bpatient['’]s)\s+$")
_CLINICIAN = r"(?:(?:the|her|his|my|their|patient['’]s)\s+)?(?:doctor|nurse|physician|provider)s?\b"
# The chart's facts are the patient's, so these ask about someone else.
_OF_A_CLINICIAN = re.compile(
    rf"(?i)\b(?:{_CLINICIAN}['’]s?(?=\s)(?!\s+(?:note|order|office|visit|appointment|diagnos|prescription))"
    rf"|(?:of|old\s+(?:is|was|are|were))\s+{_CLINICIAN}(?!['’]|\s+(?:note|order|office|visit|appointment))"
    rf"|(?:does|did|do)\s+{_CLINICIAN}\s+(?:have|weigh|smoke|take)\b(?!\s+(?:her|his|him|me|my|them|their)\b)"
    rf"|^\s*is\s+{_CLINICIAN}(?!['’]|\s+(?:\w+ing|aware)\b))"
)


def pointed_words(segments: Segments, reading: Candidate) -> list[str]:
    """The words that this reading passes over, though they may change what is asked."""
    kind, opening = reading.option.kinds[0], _opening(segments)
    takes_idle_words = not segments.concept or segments.cues or kind in (*RESULTS, Kind.ENCOUNTER, Kind.PERSON)
    is_absent = segments.concept and not reading.option.links  # then "no record" holds, whatever was asked of it

    def is_pointed(word: Trigger) -> bool:
        if word.meaning.is_idle and not takes_idle_words:
            return True
        places = {
            kind: True,
            "open": reading.plan.chain != ("delta",) or bool(reading.plan.filters - {"time_within", "is_current"}),
            "leading": not segments.concept or word.start < segments.concept[0].start,
            "unnamed": not segments.concept,
            "unowned": not _OWNED.search(segments.question[: word.start]),
        }
        return bool(word.meaning.harmless) and not is_absent and not any(map(places.get, word.meaning.harmless))

    return [one[0] for one in _OF_A_CLINICIAN.finditer(segments.question)] + [
        one.text
        for one in segments.triggers
        if (one.start > opening or "unowned" in one.meaning.harmless) and is_pointed(one)
    ]


def _opening(segments: Segments) -> int:
    """Where the question proper begins: "does anyone know" asks nothing where "whether" follows."""
    asking = [one for one in segments.triggers if any(reading.items for reading in one.meaning.readings)]
    first_name = segments.concept[0].start if segments.concept else len(segments.question)
    closing = [one for one in asking if one.text in ("if", "whether") and one.start < first_name]
    return next((one.start for one in closing + asking), first_name)
