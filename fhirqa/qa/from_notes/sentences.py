"""Passages and rulings in words."""

from collections import Counter

from fhirqa.qa.from_notes.claims import Judgement, Part
from fhirqa.qa.from_notes.inquiries import Inquiry, Tense
from fhirqa.qa.from_notes.outcomes import Outcome, Ruling
from fhirqa.qa.from_notes.passages import Passage, Stance
from fhirqa.qa.phrasing.abstentions import why
from fhirqa.qa.phrasing.records import sentence
from fhirqa.qa.phrasing.sentences import clause

_VERBS = {
    Stance.OVER: "says that it is over",
    Stance.DENIED: "denies it",
    Stance.SUSPECTED: "has it only as suspected",
    Stance.PLANNED: "has it only as planned",
    Stance.CONDITIONAL: "has it only as a possibility",
    Stance.ALLERGEN: "has it as an allergen",
}
_STANDINGS = {
    Stance.FIRM: "affirmed",
    Stance.PLAIN: "affirmed",
    Stance.STARTING: "prescribed",
    Stance.NAMED: "mentioned",
}
_OPENINGS = {True: "Yes", False: "No", None: "This cannot be told"}


def cited(passage: Passage, verb: str = "says", which: str = "a") -> str:
    note = f"{which} note of {passage.note.time.date}" if passage.note.time else f"{which} note with no date"
    return f'{note} {verb}: "{passage.quote}" ({passage.note.reference})'


def standing(passage: Passage) -> str:
    """For the label of a list's item."""
    own = _STANDINGS.get(passage.stance, passage.stance.value)
    return f"{own}, of another person" if passage.relatives else own


def _verb(passage: Passage, inquiry: Inquiry, otherwise: str) -> str:
    if passage.relatives and inquiry.relative is None:
        return "has it only of another person"
    return _VERBS.get(passage.stance, otherwise)


def told(ruling: Ruling, inquiry: Inquiry) -> str:
    """A clause, for any ruling but silence."""
    assert ruling.passage
    otherwise = "says that it goes on" if inquiry.tense is Tense.ENDED else "says"
    verb = {
        Outcome.YES: "says",
        Outcome.NO: _verb(ruling.passage, inquiry, otherwise),
        Outcome.STALE: "is the last to name it",
        Outcome.MENTIONED: _verb(ruling.passage, inquiry, "mentions it"),
    }[ruling.outcome]
    earlier = f"; {cited(ruling.overruled, which='an earlier')}" if ruling.overruled else ""
    return cited(ruling.passage, verb) + earlier


def verdict_of(judgement: Judgement, says_not_coded: bool) -> str:
    first, *others = (_of_part(one, says_not_coded) for one in judgement.deciding)
    return " ".join((f"{_OPENINGS[judgement.truth]}: {first.rstrip('.')}.", *map(sentence, others)))


def _of_part(part: Part, says_not_coded: bool) -> str:
    if not (part.is_from_notes and part.claim and part.ruling):
        return of_the_codes(part)
    inquiry = part.claim.inquiry
    if part.ruling.outcome is Outcome.SILENT:
        return f'no note mentions "{inquiry.label}"{f" {inquiry.window}".rstrip()}'
    if part.claim.is_of_notes or not says_not_coded:
        return told(part.ruling, inquiry)
    return f'"{inquiry.label}" is not coded, {"but" if part.truth else "and"} {told(part.ruling, inquiry)}'


def of_the_codes(part: Part) -> str:
    return why(part.coded.doubt) if part.coded.doubt else clause(part.coded)


def not_read(unread: Counter[str]) -> str:
    told = "; ".join(f"{reason} ({count})" for reason, count in sorted(unread.items()))
    return f" Notes that could not be read: {told}." if told else ""
