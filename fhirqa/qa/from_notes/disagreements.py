"""Whether a later note says the opposite of the codes."""

from dataclasses import replace

from fhirqa.qa.from_notes.claims import Part
from fhirqa.qa.from_notes.inquiries import Inquiry, Tense
from fhirqa.qa.from_notes.lexicon import keys_in
from fhirqa.qa.from_notes.outcomes import Outcome, Ruling
from fhirqa.qa.from_notes.passages import pattern
from fhirqa.qa.from_notes.rulings import NoteReader
from fhirqa.records.model.chart import Note


def contradicting(part: Part, reader: NoteReader) -> Ruling | None:
    """The extractor is slow to start, so it runs only if some line has the words that a contradiction needs."""
    if not (part.claim and part.claim.inquiry.can_settle and part.coded.records) or part.coded.truth is None:
        return None
    inquiry, record, is_coded = part.claim.inquiry, part.coded.records[0], part.coded.truth
    since = record.time if is_coded else record.end or record.time
    later = [one for one in reader.newest_first if not (since and one.time and one.time.date < since.date)]
    if not is_coded:  # on its last day, a note may tell of it as going on
        later = [one for one in later if one.time and not (since and one.time.date == since.date)]
    if inquiry.tense is Tense.ENDED or not _has_words(inquiry, later, are_contrary=is_coded):
        return None
    ruling = replace(reader, notes=later).ruling(inquiry, with_echoes=is_coded)
    if not is_coded:
        return ruling if ruling.outcome is Outcome.YES else None
    is_denied = ruling.outcome is Outcome.NO and ruling.passage
    return (
        ruling
        if is_denied and ruling.passage and (inquiry.tense is Tense.NOW or ruling.passage.fits("of_a_lifetime"))
        else None
    )


def _has_words(inquiry: Inquiry, notes: list[Note], are_contrary: bool) -> bool:
    # A paragraph, as a sentence may be wrapped over several lines.
    passages = {own for note in notes for own in note.text.replace("\r", "").split("\n\n")}
    passages = set(filter(pattern("contrary").search, passages)) if are_contrary else passages
    return bool(passages) and any(map(inquiry.sought(None).may_be_in, map(keys_in, passages)))
