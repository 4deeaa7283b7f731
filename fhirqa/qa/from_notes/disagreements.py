"""Whether a later note says the opposite of the codes."""

from dataclasses import replace

from fhirqa.qa.from_notes.claims import Part
from fhirqa.qa.from_notes.inquiries import Inquiry, Tense
from fhirqa.qa.from_notes.lexicon import keys_in
from fhirqa.qa.from_notes.outcomes import Outcome, Ruling
from fhirqa.qa.from_notes.passages import Passage, pattern
from fhirqa.qa.from_notes.rulings import NoteReader
from fhirqa.records.model.chart import Note
from fhirqa.records.model.time import Moment


def contradicting(part: Part, reader: NoteReader) -> Ruling | None:
    if not (part.claim and part.coded.records) or part.coded.truth is None:
        return None
    inquiry, record = part.claim.inquiry, part.coded.records[0]
    if not inquiry.can_settle or inquiry.tense is Tense.ENDED:
        return None
    if part.coded.truth:
        return _denying(inquiry, record.time, reader)
    return _affirming(inquiry, record.end or record.time, reader)


def _affirming(inquiry: Inquiry, ended: Moment | None, reader: NoteReader) -> Ruling | None:
    later = [one for one in reader.newest_first if one.time and (not ended or _is_later(one, ended))]
    if not _has_words(inquiry, later, are_contrary=False):
        return None
    ruling = replace(reader, notes=later).ruling(inquiry)
    return ruling if ruling.outcome is Outcome.YES else None


def _denying(inquiry: Inquiry, began: Moment | None, reader: NoteReader) -> Ruling | None:
    later = [one for one in reader.newest_first if not began or _is_later(one, began)]
    if not _has_words(inquiry, later, are_contrary=True):
        return None
    ruling = replace(reader, notes=later).ruling(inquiry, with_echoes=True)
    if ruling.outcome is not Outcome.NO or not (denial := ruling.passage):
        return None
    if denial.denies_all and not _is_news(denial, began, reader.newest_first):
        return None
    return ruling if inquiry.tense is Tense.NOW or denial.fits("of_a_lifetime") else None


def _is_later(note: Note, moment: Moment) -> bool:
    """By whole days: a note of the same day may have been written, or tell of things, before the change."""
    return bool(note.time and note.time.first.date() > moment.last.date())


def _is_news(denial: Passage, began: Moment | None, notes: list[Note]) -> bool:
    """A "no known allergies" that was there before the allergy, or that every note has, is a template's."""
    if not began:
        return False
    alike = [one for one in notes if denial.quote in " ".join(one.text.split())]
    return not 1 < len(alike) == len(notes) and all(_is_later(one, began) for one in alike)


def _has_words(inquiry: Inquiry, notes: list[Note], are_contrary: bool) -> bool:
    """The extractor is slow to start, so it runs only if some line has the words that a contradiction needs."""
    # A paragraph, as a sentence may be wrapped over several lines.
    passages = {own for note in notes for own in note.text.replace("\r", "").split("\n\n")}
    passages = set(filter(pattern("contrary").search, passages)) if are_contrary else passages
    return bool(passages) and any(map(inquiry.sought(None).may_be_in, map(keys_in, passages)))
