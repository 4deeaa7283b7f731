"""A question to its logical form: the reader marks the words, the grammar combines them, and the ranker chooses."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from fhirqa.grammar.tree import Form
from fhirqa.normalizer.linking.catalogue import Catalogue, Link
from fhirqa.normalizer.models.encoder import Encoder
from fhirqa.normalizer.models.inventory import plain
from fhirqa.normalizer.text.words import words
from fhirqa.qa.answer import Abstention, Explanation, Span
from fhirqa.qa.execution.timeframes import read_month_first
from fhirqa.qa.execution.views import View
from fhirqa.qa.model import Model
from fhirqa.qa.parsing.composition.follow_ups import Understood
from fhirqa.qa.parsing.concepts import absence
from fhirqa.qa.parsing.concepts.linker import Linker
from fhirqa.qa.parsing.concepts.mentions import NamedThing
from fhirqa.qa.parsing.reading.decoding import markings
from fhirqa.qa.parsing.reading.evidence import known_spans
from fhirqa.qa.parsing.reading.marks import Marking, Stretch
from fhirqa.qa.parsing.reading.network import Scores
from fhirqa.qa.parsing.reading.sorts import with_known_sort
from fhirqa.qa.parsing.readings import Reading, readings, refusal
from fhirqa.qa.parsing.roles import ASIDE, BEYOND, CUES, LIMITS, NAMES, OPERATOR_OF, PEOPLE, UNANSWERABLE, Sort
from fhirqa.qa.parsing.stories import told_of
from fhirqa.qa.phrasing import records as phrasing

LEAST_CONFIDENCE = 0.6
_RUNNERS_UP = 4
_CLOSE = 0.2  # a rival that is at least this likely matters
_SHOWN_AS = (
    dict.fromkeys(NAMES, "concept")
    | dict.fromkeys(CUES, "kind of record")
    | dict.fromkeys(LIMITS, "measurement")
    | dict.fromkeys(PEOPLE, "person")
    | {"date": "time", ASIDE: "aside", BEYOND: "not understood"}
)


@dataclass(frozen=True)
class Parse:
    """It has a form, or else the reason why not."""

    form: Form | None
    refusal: Abstention | None
    explanation: Explanation
    reading: Reading
    remark: str = ""  # for the end of the answer
    confidence: float = 0.0


def labels_of(reading: Reading) -> dict[Form, str]:
    return {form: label for subject in reading.subjects for form, label in subject.labels.items()}


class QuestionParser:
    """Reads one question once, and parses it for any chart."""

    def __init__(
        self, question: str | Scores, model: Model, encoder: Encoder, earlier: Understood | None = None
    ) -> None:
        self._model, self._encoder, self._earlier = model, encoder, earlier
        self._scores = with_known_sort(model.reader.read(question) if isinstance(question, str) else question)

    def given_spans(self, catalogue: Catalogue | None) -> list[Stretch]:
        return list(known_spans(self._scores, catalogue))

    def markings(self, catalogue: Catalogue | None = None) -> list[Marking]:
        found = markings(self._scores, given := self.given_spans(catalogue))
        told = told_of(found[0], self._model.reader, catalogue) if catalogue and not self._earlier else []
        return markings(self._scores, [*given, *told]) if told else found

    def readings(self, view: View) -> list[Reading]:
        found = [replace(one, strange=self._model.ranker.strange(one)) for one in self.markings(view.catalogue)]
        with_words = next((one for one in found if one.sort not in UNANSWERABLE), found[0])
        return readings(found, self.linker(view, with_words), self._earlier)

    def linker(self, view: View, marking: Marking) -> Linker:
        said = (*marking.unmarked, *(one.text for one in marking.marks if one.role not in NAMES))

        def site_links(thing: NamedThing, may_guess: bool) -> list[Link]:
            if not (terms := self._model.terms):
                return []
            if may_guess:
                return terms.guessed(thing.typed, view.catalogue, self._likeness)
            return terms.taught(thing.phrase, view.catalogue)

        return Linker(view, self._encoder, frozenset(words(" ".join(said))), site_links)

    def _likeness(self, phrase: str, names: list[str]) -> list[float]:
        return self._model.likeness.probabilities(phrase, names, self._encoder)

    def parse(self, view: View, outcome: Callable[[Reading], object], checks_absence: bool = True) -> Parse:
        """Readings whose `outcome` is equal do not compete. Without `checks_absence`, an absent name is let be."""
        found = self.readings(view)
        ranked = self._model.ranker.ranked(found)
        if not ranked:
            return _refused(found[0], found[0].refusal, ranked)
        best, confidence = ranked[0]
        if found[0].marking.of(BEYOND) and found[0].mass > max(best.mass, 1 / 2):
            return _refused(found[0], found[0].refusal, ranked)
        close = [one for one, _ in ranked[1:] if one.mass >= _CLOSE * best.mass and one.form and best.form]
        if same := [one for one in close if _is_covered(one, best) or outcome(one) == outcome(best)]:
            confidence = self._joint_confidence([best, *same], found)
        if confidence < LEAST_CONFIDENCE:
            return _refused(found[0], found[0].refusal if not found[0].is_meaningful else refusal("unsure"), ranked)
        if not best.form:
            return _refused(best, best.refusal, ranked)
        try:
            remark = self._remark(best, view, checks_absence)
        except Abstention as abstention:
            return _refused(best, abstention, ranked)
        return Parse(best.form, None, explanation_of(best, ranked), best, remark, confidence)

    def _joint_confidence(self, same: list[Reading], found: list[Reading]) -> float:
        """In the first of readings that come to the same, with the mass of them all."""
        merged = replace(same[0], mass=sum(one.mass for one in same))
        others = [one for one in found if one not in same]
        return next(own for one, own in self._model.ranker.ranked([merged, *others]) if one is merged)

    def _remark(self, reading: Reading, view: View, checks_absence: bool) -> str:
        """Raises Abstention where "no record" would not be safe."""
        remarks = [reading.remark]
        for subject in reading.subjects:
            if thing := subject.thing:
                remarks += [f' (Read "{typed}" as "{meant}".)' for typed, meant in thing.respelled]
                remarks += [f" Not included: {phrasing.listed(subject.left_out)}."] * bool(subject.left_out)
            if thing and subject.is_absent and checks_absence:
                likeness, ruled_out = self._model.likeness, self._model.lessons.ruled_out.get(plain(thing.typed))
                absence.check_absence(
                    thing, subject.retrieved, view.catalogue, likeness, self._encoder, ruled_out or frozenset()
                )
                remarks += [absence.caveat(thing, view.catalogue), absence.related(thing, subject.retrieved)]
        dates = (read_month_first(one.text) for one in reading.marking.of("date") if view.section.patient.is_in_us)
        remarks += [f" (The date was read as {date}, as this is a US chart.)" for date in dates if date]
        return "".join(dict.fromkeys(remarks))


def _is_covered(rival: Reading, best: Reading) -> bool:
    """A list of results holds the one result that a rival reading asks for."""
    is_same = rival.understood and best.understood and rival.understood.query == best.understood.query
    return bool(is_same) and (best.marking.sort, rival.marking.sort) == (Sort.LIST, Sort.VALUE)


def _refused(reading: Reading, why: Abstention | None, ranked: list[tuple[Reading, float]]) -> Parse:
    return Parse(None, why, explanation_of(reading, ranked), reading)


def explanation_of(reading: Reading, ranked: list[tuple[Reading, float]]) -> Explanation:
    marks = sorted((*reading.marking.marks, *reading.marking.asides), key=lambda one: one.start)
    links = dict.fromkeys(link for one in reading.subjects for link in (*one.links, *one.retrieved))
    others = [(one.form, own) for one, own in ranked if one is not reading and one.form]
    return Explanation(
        spans=tuple(Span(one.start, one.end, one.text, shown_as(one.role), _meaning(one.role)) for one in marks),
        concepts=tuple(
            (link.entry.concept.name, link.entry.group, link.verdict.name.lower())
            for link in sorted(links, key=lambda link: -link.verdict)
        ),
        runners_up=tuple((str(form), round(own, 3)) for form, own in others[:_RUNNERS_UP]),
    )


def shown_as(role: str) -> str:
    return _SHOWN_AS.get(role, "operator")


def _meaning(role: str) -> str:
    return "" if role in (ASIDE, BEYOND) else OPERATOR_OF.get(role, role)
