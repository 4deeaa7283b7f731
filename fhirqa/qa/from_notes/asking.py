"""Whether the notes are asked at all. The rest of the package is imported only for a chart that has some."""

from datetime import datetime

from fhirqa.normalizer.vocabulary.sources import VocabularySources
from fhirqa.qa.answer import Answer, AnswerType, Status
from fhirqa.qa.execution.views import View
from fhirqa.qa.from_notes.keeping import NARRATED
from fhirqa.qa.parsing.parser import Parse
from fhirqa.qa.parsing.roles import CUES, MAY_BE_YES_OR_NO, NAMES
from fhirqa.records.model.chart import RESULTS, Chart, Kind


def with_notes(
    question: str, answer: Answer, parse: Parse, view: View, chart: Chart, now: datetime, sources: VocabularySources
) -> Answer:
    """`answer` is what the codes gave."""
    if (kinds := _kinds_to_read(answer, parse)) is None:
        return answer
    notes = chart.notes_on(kinds)
    if not (notes.notes or notes.unread or parse.reading.notes):
        return answer
    from fhirqa.qa.from_notes.answers import Amender
    from fhirqa.qa.from_notes.index import index_of
    from fhirqa.qa.from_notes.rulings import NoteReader

    reader = NoteReader(index_of(chart, sources), notes.notes, now, chart.patient.is_in_us)
    return Amender(question, answer, parse, view, reader, notes).amended()


def _kinds_to_read(answer: Answer, parse: Parse) -> frozenset[Kind] | None:
    """The kinds of record whose own notes are read with the documents, or None where no note could matter."""
    reading = parse.reading
    is_named = any(one.role in NAMES.keys() - {"fact"} or one.role in CUES for one in reading.marks)
    if not is_named and (parse.form or reading.marking.sort not in MAY_BE_YES_OR_NO):
        return None
    if reading.notes or len(reading.claims) > 1 or (not answer.records and not answer.value):
        return NARRATED
    if answer.type is not AnswerType.BOOLEAN:
        return NARRATED if answer.status in (Status.NOT_FOUND, Status.AMBIGUOUS) and reading.claims else None
    if not answer.records:  # a yes from silence, as to "is she off aspirin?"
        return NARRATED
    record = answer.records[0]
    is_measured = record.kind in (*RESULTS, Kind.PERSON, Kind.ENCOUNTER) and not isinstance(record.value, str)
    return None if is_measured else frozenset({record.kind}) & NARRATED
