"""Amends the answer that the codes gave with what the notes say."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from fhirqa.errors import UsageError
from fhirqa.qa.answer import Answer, AnswerType, Item, Status
from fhirqa.qa.execution.derived import chart_records
from fhirqa.qa.execution.operators.values import Scope
from fhirqa.qa.execution.views import View
from fhirqa.qa.from_notes import sentences
from fhirqa.qa.from_notes.claims import Claims, Judgement, Part, claims_of, judged
from fhirqa.qa.from_notes.disagreements import contradicting
from fhirqa.qa.from_notes.inquiries import Inquiry, inquiries_of, inquiry_of
from fhirqa.qa.from_notes.lexicon import listed, stems_of
from fhirqa.qa.from_notes.outcomes import Outcome
from fhirqa.qa.from_notes.passages import Passage
from fhirqa.qa.from_notes.rulings import NoteReader
from fhirqa.qa.parsing.concepts.linking import is_charted
from fhirqa.qa.parsing.parser import LEAST_CONFIDENCE, Parse, labels_of
from fhirqa.qa.parsing.roles import LISTS, NAMES
from fhirqa.qa.phrasing import records as phrasing
from fhirqa.records.model.chart import Notes

_TRUST = 0.95  # about the share of the answers from notes that are right
_QUOTED_IN_A_LIST = 3


@dataclass(frozen=True)
class Amender:
    question: str
    answer: Answer
    parse: Parse
    view: View
    reader: NoteReader
    notes: Notes

    def amended(self) -> Answer:
        try:
            answer = self._amended()
        except UsageError as error:  # a time that cannot be read, in a question that the grammar had refused
            answer = Answer(Status.UNSUPPORTED, phrasing.sentence(f"Not understood: {error}"))
        is_silence = answer.is_from_silence or answer.status is Status.NOT_FOUND or self.parse.reading.notes
        remarks = sentences.not_read(self.notes.unread) * bool(is_silence) + self._of_note_types()
        return replace(answer, text=answer.text + remarks)

    def _amended(self) -> Answer:
        reading = self.parse.reading
        if claims := claims_of(self.parse, self.view.catalogue, self.question):
            return self._of_claims(claims)
        if (everything := self._class_asked_for()) and (listing := self._listing(everything)):
            return listing
        if reading.notes and (inquiries := list(inquiries_of(reading.marks))):
            return self._search(inquiries)
        return self._remarked(self._mentions())

    def _from_notes(self, answer: Answer) -> Answer:
        confidence = round((self.parse.confidence or max(self.parse.reading.mass, LEAST_CONFIDENCE)) * _TRUST, 3)
        return replace(
            answer,
            text=answer.text + self.parse.reading.remark,
            confidence=confidence,
            source="notes",
            explanation=self.answer.explanation,
            understood=self.parse.reading.understood,
        )

    def _remarked(self, clauses: Iterable[str]) -> Answer:
        return replace(self.answer, text=" ".join((self.answer.text, *map(phrasing.sentence, dict.fromkeys(clauses)))))

    def _of_claims(self, claims: Claims) -> Answer:
        scope = Scope(self.view.index, self.reader.now, lambda _: frozenset(), labels_of(self.parse.reading))
        judgement = judged(claims.form, claims.by_form, scope, self.reader)
        if not self._decides(judgement, claims):
            remarks = [clause for part in judgement.parts for clause in self._remarks_on(part)]
            return self._remarked(remarks or self._mentions())
        text = sentences.verdict_of(judgement, says_not_coded=self.answer.status is not Status.AMBIGUOUS)
        coded = (one for one in judgement.deciding if one.is_from_notes and one.coded.records)
        text += "".join(f" In the codes: {sentences.of_the_codes(one).rstrip('.')}." for one in coded)
        answer = Answer(Status.AMBIGUOUS, text, records=tuple(chart_records(judgement.records)))
        if judgement.truth is not None:
            answer = replace(answer, status=Status.ANSWERED, type=AnswerType.BOOLEAN, value=judgement.truth)
        form = str(claims.form) if self.parse.reading.form else None
        return self._from_notes(replace(answer, logical_form=form, is_from_silence=not judgement.records))

    def _decides(self, judgement: Judgement, claims: Claims) -> bool:
        """Where some record may be the thing, a note can say that it is so, but not that it is not."""
        if self.answer.status is Status.AMBIGUOUS and not self.parse.reading.notes:
            return all(one.is_from_notes and one.truth for one in judgement.deciding)
        return judgement.is_heard if claims.refusal else judgement.is_from_notes

    def _remarks_on(self, part: Part) -> Iterator[str]:
        if part.claim and part.ruling and part.ruling.passage:
            yield sentences.told(part.ruling, part.claim.inquiry)
        elif part.claim and not part.ruling and (ruling := contradicting(part, self.reader)):
            yield f"but {sentences.told(replace(ruling, overruled=None), part.claim.inquiry)}"

    def _mentions(self) -> Iterator[str]:
        """Of the things that the codes lack, where a note cannot give what was asked."""
        reading = self.parse.reading
        coded = {one.thing.typed for one in reading.subjects if one.thing and one.links}
        if not reading.subjects:
            coded = {one.text for one in reading.marking.of(*NAMES) if is_charted(one.text, self.view.catalogue)}
        marks = [one for one in reading.marks if one.text not in coded and one.role != "date"]
        is_a_class = not reading.marking.of(*NAMES) and self._class_asked_for()
        for inquiry in inquiries_of(marks) if is_a_class or any(one.role in NAMES for one in marks) else ():
            if (ruling := self.reader.ruling(replace(inquiry, can_settle=False))).passage:
                yield sentences.told(ruling, inquiry)

    def _class_asked_for(self) -> Inquiry | None:
        """ "What is she allergic to?", where no such record is coded or the notes are asked for."""
        reading = self.parse.reading
        sort = reading.understood.sort if reading.understood else reading.marking.sort
        if sort not in LISTS or any(one.role in NAMES for one in reading.marks):
            return None
        kinds = {kind for one in reading.subjects for kind in one.kinds}
        is_uncoded = self.answer.status is Status.NOT_FOUND and kinds.isdisjoint(
            key[0] for key in self.view.index.groups
        )
        inquiry = inquiry_of(reading.marks, sort, reading.marking) if is_uncoded or reading.notes else None
        return inquiry if inquiry and inquiry.can_settle else None

    def _listing(self, inquiry: Inquiry) -> Answer | None:
        """Each thing is weighed apart. What denies them all counts against each."""
        found = list(self.reader.passages(inquiry, with_echoes=bool(self.parse.reading.notes)))
        by_thing: dict[str, Passage] = {}
        for thing in dict.fromkeys(one.thing for own in found for one in own):
            own = ([one for one in passages if one.thing == thing or one.denies_all] for passages in found)
            if (ruling := self.reader.weighed(inquiry, filter(None, own))).outcome is Outcome.YES and ruling.passage:
                by_thing[thing] = ruling.passage
        if not (passages := list(by_thing.values())):
            return None
        names = [one.name + "".join(f" ({own})" for own in sorted(one.relatives)) for one in passages]
        items = tuple(Item(name, None, one.written, one.quote) for name, one in zip(names, passages, strict=True))
        dated = phrasing.listed(
            [f"{name} {phrasing.on(one.note.time)}" for name, one in zip(names, passages, strict=True)], 12
        )
        lead = "The notes name" if self.parse.reading.notes else "None is coded, but the notes name"
        text = f"{lead}: {dated}. A name that the vocabulary lacks is missed."
        records = tuple(one.record for one in passages)
        return self._from_notes(Answer(Status.ANSWERED, text, AnswerType.LIST, items, records=records))

    def _search(self, inquiries: Sequence[Inquiry]) -> Answer:
        """The passages, newest first."""
        reading, asked = self.parse.reading, " or ".join(f'"{one.label}"' for one in inquiries)
        found = {(one.note, one.hit.sentence): one for own in inquiries for one in self.reader.search(own)}
        places = {note: at for at, note in enumerate(self.reader.newest_first)}
        passages = [found[key] for key in sorted(found, key=lambda key: (places[key[0]], key[1]))]
        if not passages:
            window = f" {inquiries[0].window}".rstrip()
            return self._from_notes(Answer(Status.NOT_FOUND, f"No note mentions {asked}{window}."))
        notes = phrasing.counted(len({one.note for one in passages}), "note")
        quoted = " ".join(phrasing.sentence(sentences.cited(one)) for one in passages[:_QUOTED_IN_A_LIST])
        text = f"{phrasing.counted(len(passages), 'passage')} on {asked} in {notes}, the newest first. {quoted}"
        text += self._of_idle_words()
        answer = Answer(Status.ANSWERED, text, records=tuple(one.record for one in passages))
        if (reading.understood.sort if reading.understood else reading.marking.sort) not in LISTS:
            return self._from_notes(
                replace(answer, status=Status.AMBIGUOUS, text=f"A note is only quoted for that. {text}")
            )
        items = tuple(Item(one.quote, None, one.written, sentences.standing(one)) for one in passages)
        return self._from_notes(replace(answer, type=AnswerType.LIST, value=items))

    def _of_idle_words(self) -> str:
        used = {
            *NAMES,
            "notes",
            "date",
            "and",
            "or",
            "any_allergy",
            "any_vaccine",
            "family",
            "relative",
            "kin",
            "person",
        }
        idle = [f'"{one.text}"' for one in self.parse.reading.marks if one.role not in used and one.text]
        return (
            f" They were not narrowed by {phrasing.listed(idle)}."
            if idle and self.parse.reading.marking.of(*NAMES)
            else ""
        )

    def _of_note_types(self) -> str:
        said = (stem for one in self.parse.reading.notes for stem in stems_of(one.text))
        return "" if listed("note_types").isdisjoint(said) else " (All notes were read, whatever their type.)"
