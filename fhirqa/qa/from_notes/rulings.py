"""Weighs the passages about a thing, the newest first."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property

from fhirqa.errors import UsageError
from fhirqa.package_data import phrases, read_toml
from fhirqa.qa.execution.time_spans import find_timeframes
from fhirqa.qa.execution.timeframes import interval_of
from fhirqa.qa.from_notes.claims import Claim
from fhirqa.qa.from_notes.index import NoteIndex
from fhirqa.qa.from_notes.inquiries import Inquiry, Tense
from fhirqa.qa.from_notes.lexicon import RULES, Category, listed, stems_of
from fhirqa.qa.from_notes.outcomes import Outcome, Ruling
from fhirqa.qa.from_notes.passages import SOME_RELATIVE, Passage, Stance, passages_in
from fhirqa.records.model.chart import Note
from fhirqa.records.model.time import Interval

_KINDS_OF_RELATIVE = {name: phrases(own) for name, own in read_toml("qa/data/taggers.toml")["relatives"].items()}
_DAY = 24 * 60 * 60
_REPORT_OF_A_TEST = 400  # characters
_DONE = (Category.PROCEDURE, Category.VACCINE, Category.UNKNOWN)


@dataclass(frozen=True)
class NoteReader:
    """The notes that had been written by `now`."""

    index: NoteIndex
    notes: Sequence[Note] = field(repr=False)
    now: datetime
    is_in_us: bool = False

    @cached_property
    def newest_first(self) -> list[Note]:
        written = (one for one in self.notes if not (one.time and one.time.is_after(self.now)))
        return sorted(written, key=lambda one: (_instant(one), one.reference), reverse=True)

    def passages(
        self, inquiry: Inquiry, with_echoes: bool = False, with_repeats: bool = False
    ) -> Iterator[list[Passage]]:
        """Of each note that has any."""
        seen = None if with_repeats or inquiry.window or inquiry.beside or inquiry.stay else set[Hashable]()
        sought = inquiry.sought(self.index.sources)
        return filter(None, (passages_in(note, sought, self.index, with_echoes, seen) for note in self.newest_first))

    def window_of(self, inquiry: Inquiry) -> Interval | None:
        """Raises UsageError for one that cannot be read."""
        return interval_of(inquiry.window, self.now, self.is_in_us) if inquiry.window else None

    def ruling(self, inquiry: Inquiry, with_echoes: bool = False) -> Ruling:
        return self.weighed(inquiry, self.passages(inquiry, with_echoes))

    def of_claim(self, claim: Claim) -> Ruling:
        if not claim.is_of_naming:
            return self.ruling(claim.inquiry, with_echoes=claim.is_of_notes)
        inquiry = replace(claim.inquiry, tense=Tense.EVER, window="")
        return self._written_in(claim.inquiry).ruling(inquiry, with_echoes=True)

    def search(self, inquiry: Inquiry) -> Iterator[Passage]:
        """Whatever they say of it. The window is that in which they were written."""
        for passages in self._written_in(inquiry).passages(inquiry, with_echoes=True, with_repeats=True):
            yield from (one for one in passages if inquiry.relative is None or _is_of_the_person(one, inquiry))

    def _written_in(self, inquiry: Inquiry) -> "NoteReader":
        window = self.window_of(inquiry)
        return replace(
            self, notes=[one for one in self.notes if not window or (one.time and window.contains(one.time))]
        )

    def weighed(self, inquiry: Inquiry, by_note: Iterator[list[Passage]]) -> Ruling:
        scales = _Scales(inquiry, self)
        for passages in by_note:
            if ruling := scales.add(passages):
                return ruling
        if scales.denial:
            return Ruling(Outcome.NO, scales.denial)
        return Ruling(Outcome.MENTIONED if scales.aside else Outcome.SILENT, scales.aside)


def _instant(note: Note) -> float:
    return note.time.instant if note.time else float("-inf")


class _Scales:
    """Takes one note's passages after another's, until one decides."""

    def __init__(self, inquiry: Inquiry, reader: NoteReader) -> None:
        self._inquiry, self._reader = inquiry, reader
        self._window = reader.window_of(inquiry) if inquiry.can_settle else None
        self._closed: set[str] = set()  # the kinds of it that a later note has denied or ended
        self.denial: Passage | None = None
        self.aside: Passage | None = None

    def add(self, passages: list[Passage]) -> Ruling | None:
        own = [one for one in passages if _is_of_the_person(one, self._inquiry)]
        self.aside = self.aside or min(own or passages, key=lambda one: list(Stance).index(one.stance))
        if not self._inquiry.can_settle:
            return Ruling(Outcome.MENTIONED, self.aside)
        own = [one for one in own if self._is_of_the_stay(one)]
        against = [one for one in own if self._is_against(one)]
        if ruling := self._of_affirmed(self._standing(own, against)):
            return ruling
        self._remember(against)
        return None

    def _is_of_the_stay(self, passage: Passage) -> bool:
        """A note that is much older than the newest may tell of another stay."""
        if not (stay := self._inquiry.stay):
            return True
        is_earlier = stay == "in_hospital" and (passage.is_historical or passage.fits("before_admission"))
        is_left_off = stay == "at_discharge" and passage.stance is Stance.OVER
        is_fresh = self._age(passage) <= RULES["days_fresh"]["stay"] * _DAY
        return is_fresh and passage.fits(stay) and not (is_earlier or is_left_off)

    def _age(self, passage: Passage) -> float:
        return _instant(self._reader.newest_first[0]) - _instant(passage.note) if passage.note.time else 0

    def _standing(self, own: list[Passage], against: list[Passage]) -> list[Passage]:
        """Those that say yes, and that neither their own note nor a later one takes back."""
        stating = [one for one in own if self._states(one, own) and self._is_in_time(one) and self._has_company(one)]
        still_open = (one for one in stating if one.hit.kind not in self._closed)
        return [one for one in still_open if not any(self._undoes(other, one) for other in against)]

    def _remember(self, against: list[Passage]) -> None:
        if self._inquiry.tense is Tense.NOW:
            self._closed |= {one.hit.kind for one in against if one.hit.kind}
        self.denial = self.denial or next((one for one in reversed(against) if _is_of_all_of_it(one)), None)

    def _of_affirmed(self, passages: list[Passage]) -> Ruling | None:
        if not passages:
            return None
        best = min(passages, key=lambda one: one.stance is not Stance.FIRM)
        tense, denial = self._inquiry.tense, self.denial
        if denial and (tense in (Tense.NOW, Tense.ENDED) or denial.fits("of_a_lifetime")):
            return Ruling(Outcome.NO, denial, best)
        if tense is Tense.NOW and self._is_stale(best):
            return Ruling(Outcome.MENTIONED if self._inquiry.category is Category.FINDING else Outcome.STALE, best)
        return Ruling(Outcome.YES, best)

    def _states(self, passage: Passage, in_note: list[Passage]) -> bool:
        """Whether it says yes, in the question's tense."""
        stance, tense = passage.stance, self._inquiry.tense
        if stance is Stance.OVER or tense is Tense.ENDED:
            return stance is Stance.OVER and tense is not Tense.NOW
        if stance is Stance.PLANNED:
            return tense is Tense.ORDERED
        is_bare = stance is Stance.PLAIN and not passage.is_historical and tense is not Tense.ORDERED
        if is_bare and self._is_in_doubt(passage, in_note):
            return False
        is_stated = stance in (Stance.FIRM, Stance.PLAIN, Stance.STARTING)
        return is_stated and not (tense is Tense.NOW and self._is_past(passage))

    def _is_in_doubt(self, passage: Passage, in_note: list[Passage]) -> bool:
        """A bare name, such as a heading in the plan, counts only if the note has nothing else to say of it."""
        category = self._inquiry.category
        doubts = {Stance.SUSPECTED, Stance.ALLERGEN}
        doubts |= {Stance.PLANNED, Stance.CONDITIONAL} if category in (*_DONE, Category.DRUG) else set()
        others = (one for one in in_note if one.hit.kind in ("", passage.hit.kind))
        is_doubted = any(
            one.stance in doubts or (one.stance is Stance.DENIED and not _is_narrowed(one)) for one in others
        )
        return is_doubted or (category in _DONE and passage.fits("plan"))

    def _is_past(self, passage: Passage) -> bool:
        """Whether it tells only of the past. A history of asthma is asthma, but one of pneumonia is no pneumonia."""
        category = self._inquiry.category
        if category is Category.DRUG and (passage.fits("is_taken") or passage.fits("was_tried")):
            return not passage.fits("is_taken")
        if passage.fits("is_a_total" if category is Category.HABIT else "was_past") and not self._is_chronic:
            return True
        if category in (Category.FINDING, Category.ALLERGEN):
            return passage.is_historical and (self._passes or (self._is_a_symptom and passage.fits("is_past")))
        return passage.is_historical or (
            category is Category.PROCEDURE and (passage.fits("is_past") or passage.fits("was_done"))
        )

    @cached_property
    def _passes(self) -> bool:
        is_lasting = self._is_chronic or not listed("lasting").isdisjoint(stems_of(self._inquiry.name))
        return not is_lasting and not self._inquiry.terms.isdisjoint(phrases(RULES["passing_terms"]))

    @cached_property
    def _is_chronic(self) -> bool:
        return self._inquiry.category is not Category.HABIT and "chronic disease" in self._inquiry.terms

    @property
    def _is_a_symptom(self) -> bool:
        return not listed("symptoms").isdisjoint(stems_of(self._inquiry.name))

    def _is_stale(self, passage: Passage) -> bool:
        is_a_symptom = self._is_a_symptom and not passage.is_historical
        is_passing = self._inquiry.category is Category.FINDING and (self._passes or is_a_symptom)
        is_taken = self._inquiry.category in (Category.DRUG, Category.PROCEDURE)
        days = RULES["days_fresh"]["passing" if is_passing else "drug"]
        return (is_passing or is_taken) and self._age(passage) > days * _DAY

    def _is_against(self, passage: Passage) -> bool:
        tense, time = self._inquiry.tense, passage.note.time
        if self._window and not (time and self._window.contains(time)):
            return False
        if tense is Tense.ENDED:
            return passage.stance in (Stance.FIRM, Stance.STARTING) and not passage.is_historical
        return passage.stance is Stance.DENIED or (passage.stance is Stance.OVER and tense is Tense.NOW)

    def _undoes(self, against: Passage, passage: Passage) -> bool:
        """Within one note: "takes ibuprofen ... stop ibuprofen"."""
        if self._inquiry.tense is not Tense.NOW or against.hit.kind not in ("", passage.hit.kind):
            return False
        if against.stance is Stance.OVER:
            return passage.stance is not Stance.STARTING or passage.hit.start < against.hit.start
        return not _is_narrowed(against) and against.fits("of_the_present") and passage.hit.start < against.hit.start

    def _has_company(self, passage: Passage) -> bool:
        """Whether what it was for, or was seen on, is named in its sentence, or for a test, shortly before."""
        index, (start, last) = self._reader.index, passage.hit.sentence
        for other in self._inquiry.beside:
            first = start if other.category is Category.FINDING else start - _REPORT_OF_A_TEST
            found = passages_in(passage.note, other.sought(index.sources), index, with_echoes=True)
            if not any(first <= one.hit.start <= last and one.stance is not Stance.DENIED for one in found):
                return False
        return True

    def _is_in_time(self, passage: Passage) -> bool:
        if not (window := self._window):
            return True
        if (
            stated := _stated_time(passage, self._reader)
        ) and window.first <= stated.first <= stated.last <= window.last:
            return True
        is_done = self._inquiry.category in _DONE
        is_then = (passage.fits("done_then") and not stated) if is_done else not self._inquiry.is_of_its_start
        is_then |= passage.stance is Stance.STARTING
        is_past = passage.is_historical or passage.stance is Stance.OVER or passage.fits("is_past")
        return bool(is_then and not is_past and passage.note.time and window.contains(passage.note.time))


def _is_of_the_person(passage: Passage, inquiry: Inquiry) -> bool:
    asked = inquiry.relative
    if asked is None or not passage.relatives:
        return asked is None and not passage.relatives
    named = {one.split()[-1] for one in passage.relatives}
    if not asked:
        return not named <= set(phrases(RULES["unrelated"]))
    is_of_all = passage.stance is Stance.DENIED and passage.relatives == {SOME_RELATIVE}
    return is_of_all or not named.isdisjoint(_KINDS_OF_RELATIVE.get(asked, [asked]))


def _is_narrowed(denial: Passage) -> bool:
    """ "No pain at rest" leaves other pain open."""
    return denial.stance is Stance.DENIED and denial.fits("narrowed")


def _is_of_all_of_it(passage: Passage) -> bool:
    return not passage.hit.kind and not _is_narrowed(passage)


def _stated_time(passage: Passage, reader: NoteReader) -> Interval | None:
    """The time that its clause gives, counted from the note's own date."""
    before, _, after = passage.marked.partition("#")[2].partition("<")
    after = after.partition(">")[2].replace(";", ",").replace(" and ", ",").partition(",")[0]
    written = passage.note.time.last.replace(tzinfo=reader.now.tzinfo) if passage.note.time else None
    for text in (after, before.rpartition(";")[2] if "," not in before.partition(",")[2] else ""):
        for start, end in find_timeframes(text)[:1]:
            with suppress(UsageError):
                stated = interval_of(text[start:end], written or reader.now, reader.is_in_us)
                is_relative = stated != interval_of(text[start:end], reader.now.replace(2999, 1, 1), reader.is_in_us)
                return None if is_relative and not written else stated
    return None
