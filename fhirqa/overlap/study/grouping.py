"""The paper's groups, a visit or a whole record, and its subpopulations."""

import re
from bisect import bisect_right
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from typing import Literal

from fhirqa.errors import UsageError
from fhirqa.normalizer.linking.profile import profile
from fhirqa.normalizer.linking.verify import Phrase, Verdict, verify
from fhirqa.normalizer.text.words import words
from fhirqa.normalizer.vocabulary.codes import code_key
from fhirqa.overlap.matching.histories import History, Placed
from fhirqa.records.model.concept import Concept, code_of

By = Literal["visit", "record"]

_Span = tuple[float, float, str]  # a visit's start, end and reference
_DAY = 24 * 60 * 60
_BARE_CODE = re.compile(r"[A-Za-z]{0,2}\d[\w.\-]*\*?")


def _ending_later(first: _Span, second: _Span) -> _Span:
    return second if second[1] >= first[1] else first


class Visits:
    """Places a patient's records. `window`: what names no visit joins the nearest within so many days."""

    def __init__(self, history: History, window: float | None) -> None:
        self._window = window
        self._dated = sorted(
            (one.time, max(one.end or one.time, one.time), one.visit) for one in history.visits if one.time is not None
        )
        # Of the visits so far, the one that ends last.
        self._longest = list(accumulate(self._dated, _ending_later))

    def of(self, record: Placed) -> str:
        """Empty for a record outside visits."""
        if record.visit or self._window is None or (time := record.time) is None:
            return record.visit
        at = bisect_right(self._dated, time, key=lambda visit: visit[0])
        around = [*self._longest[max(at - 1, 0) : at], *self._dated[at : at + 1]]
        day = time // _DAY
        near = [
            (max(start - time, time - end, 0), visit)
            for start, end, visit in around
            if max(start // _DAY - day, day - end // _DAY) <= self._window
        ]
        return min(near)[1] if near else ""


@dataclass(frozen=True)
class Cohort:
    """Codes and phrases with ";" between them, any of which puts a visit or a record in the cohort."""

    name: str

    def __post_init__(self) -> None:
        if not all(words(part) for part in self.name.split(";")):
            raise UsageError(f"a cohort is a code such as icd10|E11*, or a phrase such as asthma; not {self.name!r}")

    def has(self, concept: Concept, terms: str) -> bool:
        return any(_is_named(part.strip(), concept, terms) for part in self.name.split(";"))


@lru_cache(maxsize=1 << 16)
def _is_named(wanted: str, concept: Concept, terms: str) -> bool:
    if "|" in wanted or _BARE_CODE.fullmatch(wanted):
        system, _, number = wanted.removesuffix("*").rpartition("|")
        for code in concept.codes:
            key = code_key(code_of(system or code.partition("|")[0], number))
            if code_key(code) == key or (
                (wanted.endswith("*") or key.startswith("icd")) and code_key(code).startswith(key)
            ):
                return True
        if system:
            return False
    return bool(concept.names) and verify(Phrase(words(wanted)), profile(concept, terms), terms) >= Verdict.CONTAINS
