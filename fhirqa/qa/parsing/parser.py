"""The hybrid parser: rules and the lexicon propose, the types prune, and the ranker chooses."""

from dataclasses import dataclass, replace
from functools import partial

from fhirqa.grammar.tree import Call, Form, Text
from fhirqa.grammar.types import Type
from fhirqa.normalizer.linking.catalogue import Link
from fhirqa.normalizer.linking.verify import Verdict
from fhirqa.normalizer.models.encoder import Encoder
from fhirqa.normalizer.text.words import words
from fhirqa.normalizer.vocabulary.terminology import terminology
from fhirqa.qa.answer import Abstention, Explanation, Span, Status
from fhirqa.qa.execution.operators import OPERATORS
from fhirqa.qa.execution.timeframes import read_month_first
from fhirqa.qa.execution.views import View
from fhirqa.qa.model import Model
from fhirqa.qa.parsing import absence, forms, linking
from fhirqa.qa.parsing.linking import Option
from fhirqa.qa.parsing.plans import OVER_NUMBERS, Plan, parts, plans
from fhirqa.qa.parsing.pointed import pointed_words
from fhirqa.qa.parsing.ranker import Candidate, is_plural, likeliest_frame, rank
from fhirqa.qa.parsing.segments import Segments, segment
from fhirqa.qa.parsing.shapes import COMPARISONS
from fhirqa.qa.parsing.site import with_learned
from fhirqa.qa.parsing.tags import X
from fhirqa.qa.phrasing import records as phrasing
from fhirqa.records.model.chart import MEDICATIONS, Kind

_RUNNERS_UP = 4
_CLASS_NAMES = {"lab": "lab test", "microbiology": "microbiology test", "vital": "vital sign", "ward": "ward stay"}
_SURE_OF_FRAME = 0.9
_OF_DRUGS = {"medication", "taken", "prescribed", "dispensed"}
_COMPARES_VALUES = COMPARISONS | OVER_NUMBERS


@dataclass(frozen=True, slots=True)
class Parse:
    form: Form
    label: str  # the concept, in the question's words
    remark: str  # for the end of the answer
    confidence: float
    unless_true: Abstention | None = None  # for a part that was left out, which only a "yes" makes needless


class QuestionParser:
    """Parses one question about one chart. `explanation` holds what was worked out, even after an abstention."""

    def __init__(self, question: str, view: View, model: Model, encoder: Encoder) -> None:
        self._view, chart, catalogue = view, view.section, view.catalogue
        self._catalogue, self._model, self._encoder = catalogue, model, encoder
        self.segments = with_learned(
            segment(question, catalogue, encoder, chart.patient.names), model.lexicon, catalogue
        )
        # A site's own name for something may hold words that the lexicon claims.
        if (
            model.terms
            and (span := model.terms.span_in(question))
            and (self.segments.blocked or not self._options(self.segments))
        ):
            own = with_learned(
                segment(question, catalogue, encoder, chart.patient.names, [span]), model.lexicon, catalogue
            )
            self.segments = own if model.terms.taught(own.phrase, catalogue) else self.segments
        self._links: list[Link] = []
        self._ranked: list[tuple[Candidate, float]] = []

    def parse(
        self, only_found: bool = False, wanted: Type | None = None, conditions: tuple[Call, ...] = (), nearest: str = ""
    ) -> Parse:
        """`only_found` saves the work of deciding whether a concept is absent. The rest serve compound questions:
        the type of a part, conditions to add, and the selector to imply in place of `latest`.
        """
        segments = self.segments
        if segments.blocked:
            raise absence.not_understood([segments.question[one.start : one.end] for one in segments.blocked])
        if not (arrangements := parts(segments, wanted) if wanted else plans(segments, is_scoped=bool(conditions))):
            raise self._no_reading()
        options, reason = self._options(segments), ""
        is_visit = any(cue.name == "visit" for cue, _ in segments.cues) and all(
            one.family == "condition" for one in options
        )
        if not options or is_visit or _asks_for_a_treatment(segments, arrangements):
            segments, reason = _split_off_reason(segments)
            options = self._options(segments) if reason else options
        candidates = candidates_for(arrangements, options, segments) or candidates_for(
            [] if wanted else plans(segments, True, bool(conditions)), options, segments
        )
        remark = "".join(f' (Read "{typed}" as "{meant}".)' for typed, meant in segments.respelled)
        if not candidates:
            if not segments.concept:
                raise (
                    self._no_reading()
                    if options
                    else Abstention(
                        Status.UNSUPPORTED,
                        "The question names nothing to look up in the chart, such as a test, a condition or a drug.",
                    )
                )
            if only_found or (options and not _is_also_a_test(segments)):
                raise self._no_reading(*options[:1])
            absence.check_absence(segments, self._links, self._catalogue, self._model.likeness, self._encoder)
            options = absent_options(segments)
            if not (candidates := candidates_for(arrangements, options, segments)):
                raise self._no_reading()
            remark += absence.caveat(segments, self._catalogue) + absence.related(segments, self._links)
        self._ranked = rank(candidates, segments, self._model.ranker)
        best = self._ranked[0][0]
        if pointed := pointed_words(segments, best):
            raise absence.not_understood(pointed)
        wants_all = not segments.concept and any(
            one.meaning.is_noun and is_plural(one.text) for one in segments.triggers
        )
        is_open = best.plan.chain[:1] == ("latest",) or not (best.plan.chain or segments.concept)
        if nearest and not wants_all and is_open and not best.plan.marks & {"latest", "all"}:
            best = replace(
                best, plan=replace(best.plan, chain=(nearest, *best.plan.chain[1:]), marks=best.plan.marks | {nearest})
            )
        conditions += (Call("has_reason", (X, Text(reason))),) if reason else ()
        form, left_out = forms.build(best, options, segments, self._view, conditions)
        remark += f" Not included: {phrasing.listed(left_out)}." if left_out else ""
        for tag in segments.tags if self._view.section.patient.is_in_us else ():
            if tag.role == "time" and (date := read_month_first(tag.arguments[0])):
                remark += f" (The date was read as {date}, as this is a US chart.)"
        frame, chance = likeliest_frame(segments, best.option.kinds[0], self._model.frames)
        if frame == "visit" and chance >= _SURE_OF_FRAME and (framed := forms.within_visit(form, best.plan)):
            form, remark = framed, f" (Since the last admission, as this site's questions mean.){remark}"
        agreeing = (
            p
            for one, p in self._ranked
            if one.plan.chain == best.plan.chain and (one.option == best.option or not one.option.links)
        )
        return Parse(form, _label(segments, best.option), remark, sum(agreeing))

    def _options(self, segments: Segments) -> list[Option]:
        if not segments.concept:
            return class_options(segments)
        self._links = linking.links_for(segments.phrase, segments.spelling, segments.classes, self._catalogue)
        fitting = linking.allowed(self._links, segments.phrase, segments.cues)
        if any(cue.name == "given" for cue, _ in segments.cues) and not any(
            cue.name in ("prescribed", "order") for cue, _ in segments.cues
        ):
            fitting = [link for link in fitting if not self._view.is_only_ordered(link)]
        if "microbiology" in segments.classes:  # not every test of urine is a urine culture
            fitting = [link for link in fitting if link.verdict is Verdict.SAME or not self._view.is_other_lab(link)]
        options = linking.options(fitting, segments.cues)
        if not (terms := self._model.terms):
            return options
        taught = terms.taught(segments.phrase, self._catalogue)
        if options:
            entries = {link.entry for link in taught}
            return [one for one in options if any(link.entry in entries for link in one.links)] or options
        if not taught and not linking.files_naming(segments.phrase.words):
            taught = terms.guessed(
                segments.concept_text,
                self._catalogue,
                partial(self._model.likeness.probabilities, encoder=self._encoder),
            )
        # The wording still picks the kind of record: a site's "penicillin" is no prescription where it is an allergy.
        fitting = [
            link
            for link in taught
            if linking.may_be(linking.kind_of(link), segments.phrase, segments.cues, is_same=True)
        ]
        self._links = [*fitting, *(link for link in self._links if link.entry not in {one.entry for one in fitting})]
        return linking.options(fitting, segments.cues)

    def _no_reading(self, option: Option | None = None) -> Abstention:
        segments = self.segments
        asked = [
            (one.start, one.end)
            for one in segments.triggers
            if all(reading.items & OPERATORS.keys() or reading.needs for reading in one.meaning.readings)
        ]
        asked += [(tag.start, tag.end) for tag in segments.tags if tag.role == "measurement"]
        quoted = ", ".join(f'"{segments.question[start:end]}"' for start, end in sorted(asked)) or "this"
        about = f" of this {option.family.replace('_', ' ')}" if option else " in this way"
        return Abstention(Status.UNSUPPORTED, f"Not understood: {quoted} cannot be asked{about}.")

    @property
    def explanation(self) -> Explanation:
        segments = self.segments
        parts = [(tag.start, tag.end, tag.role, tag.operator) for tag in segments.tags]
        parts += [(token.start, token.end, "concept", "") for token in segments.concept]
        for trigger in segments.triggers:
            meaning = " | ".join(
                " ".join(sorted(reading.items)) for reading in trigger.meaning.readings if reading.items
            )
            if cue := trigger.meaning.cue:
                parts.append((trigger.start, trigger.end, "kind of record", cue.name))
            elif meaning or not trigger.meaning.readings:
                parts.append((trigger.start, trigger.end, "operator" if meaning else "not understood", meaning))
        return Explanation(
            spans=tuple(
                Span(start, end, segments.question[start:end], role, meaning)
                for start, end, role, meaning in sorted(parts)
            ),
            concepts=tuple(
                (link.entry.concept.name, link.entry.group, link.verdict.name.lower())
                for link in sorted(self._links, key=lambda link: -link.verdict)
            ),
            runners_up=tuple(
                (f"{one.plan.simple_form} of {one.option.family}", round(p, 3))
                for one, p in self._ranked[1 : _RUNNERS_UP + 1]
            ),
        )


def candidates_for(arrangements: list[Plan], options: list[Option], segments: Segments) -> list[Candidate]:
    candidates = [Candidate(plan, option) for plan in arrangements for option in options if plan.suits(option.kinds[0])]
    if not segments.concept:
        unlike = _COMPARES_VALUES - (
            {"sum", "mean", "max", "min"} if {"intake", "output"}.intersection(segments.classes) else set()
        )
        return [one for one in candidates if not unlike & one.plan.filters.union(one.plan.chain)]
    # "What is her potassium?" asks for a level, whatever tablets she takes.
    if _is_also_a_test(segments):
        candidates = [
            one for one in candidates if one.option.family != "medication" or not _asks_for_a_level(one.plan, segments)
        ]
    # "How often does she take it?" asks for the instructions; "how often was it given?" for a count.
    if not segments.is_past:
        candidates = [one for one in candidates if one.plan.head == "instructions"] or candidates
    # A name alone asks whether it is there. Where it has a value, that is given.
    if not any(reading.items for trigger in segments.triggers for reading in trigger.meaning.readings):
        candidates = [one for one in candidates if one.plan.chain == ("delta",)] or candidates
    # "What is his bone density?" asks for the result, not for the scan.
    if valued := [one for one in candidates if one.option.family == "observation" and one.plan.head == "latest"]:
        candidates = [
            one
            for one in candidates
            if one.option.family != "procedure" or one.plan not in [own.plan for own in valued]
        ]
    exact = [
        one
        for one in candidates
        if any(link.verdict is Verdict.SAME and not link.entry.is_category for link in one.option.links)
    ]
    return exact or candidates


def _is_also_a_test(segments: Segments) -> bool:
    return {"observation", "medication"} <= linking.files_naming(segments.phrase.words)


def _asks_for_a_level(plan: Plan, segments: Segments) -> bool:
    is_about_the_drug = segments.cues or {"dose", "dosag"} & segments.phrase.context or "is_current" in plan.filters
    return not is_about_the_drug and (
        plan.head in ("latest", "earliest") or bool(_COMPARES_VALUES & plan.filters.union(plan.chain))
    )


def class_options(segments: Segments) -> list[Option]:
    """For "any allergies?" and "what medications is she on?"."""
    nouns = [trigger.meaning.cue for trigger in segments.triggers if trigger.meaning.is_noun and trigger.meaning.cue]
    # "The first drug on her orders" is about drugs.
    nouns = [cue for cue in nouns if cue.name != "order"] or nouns
    nouns = nouns or [cue for cue, _ in segments.cues if cue.name in _OF_DRUGS]
    if any(tag.role == "route" for tag in segments.tags) and all(cue.name == "order" for cue in nouns):
        return [Option(linking.in_order(set(MEDICATIONS), segments.cues))]
    if classes := [cue for cue in nouns if cue.within]:
        return [Option(classes[0].kinds[:1])]
    if (
        not nouns
        and any(tag.role == "stay" for tag in segments.tags)
        and all(cue.name == "visit" or text in ("run", "ran") for cue, text in segments.cues)
    ):
        return [Option((Kind.ENCOUNTER,))]
    nouns = nouns or [cue for cue, _ in segments.cues if cue.name in ("diagnosed", "given", "done")]
    kinds = set(nouns[0].kinds if nouns else ()).intersection(*(cue.kinds for cue, _ in segments.cues if cue.firm))
    if (
        not nouns
        or not kinds
        or len({cue.kinds[0] for cue in nouns} - MEDICATIONS) + any(cue.kinds[0] in MEDICATIONS for cue in nouns) > 1
    ):
        return []
    family = linking.family_of(nouns[0].kinds[0])
    kinds = {kind for kind in kinds if linking.family_of(kind) == family}
    return [Option(linking.in_order(kinds, segments.cues))] if kinds else []


def absent_options(segments: Segments) -> list[Option]:
    """The kinds of record that a concept would be, were it in the chart."""
    kinds = {kind for kind in Kind if linking.may_be(kind, segments.phrase, segments.cues)}
    families = dict.fromkeys(linking.family_of(kind) for kind in Kind if kind in kinds)
    return [
        Option(linking.in_order({kind for kind in kinds if linking.family_of(kind) == family}, segments.cues))
        for family in families
    ]


def _asks_for_a_treatment(segments: Segments, arrangements: list[Plan]) -> bool:
    """ "What does she take for migraine?", but not "how long did it take for the rash to clear?"."""
    is_about_the_course = any(plan.head in ("duration", "end_time") for plan in arrangements)
    return any(cue.name in _OF_DRUGS for cue, _ in segments.cues) and not is_about_the_course


def _split_off_reason(segments: Segments) -> tuple[Segments, str]:
    """ "Admitted for pneumonia" is an admission whose reason is pneumonia."""
    start = max(
        (
            trigger.start
            for trigger in segments.triggers
            if trigger.text == "for" and any(token.start > trigger.start for token in segments.concept)
        ),
        default=None,
    )
    if start is None:
        return segments, ""
    reason = replace(segments, concept=tuple(token for token in segments.concept if token.start > start))
    rest = replace(segments, concept=tuple(token for token in segments.concept if token.start < start))
    is_thing = (
        linking.files_naming(rest.phrase.words) & {"medication", "procedure", "encounter"}
        if rest.concept
        else class_options(rest) and not any(cue.firm or cue.name == "diagnosed" for cue, _ in rest.cues)
    )
    if is_thing and "condition" in linking.files_naming(words(reason.concept_text)):
        return rest, reason.concept_text
    return segments, ""


def _label(segments: Segments, option: Option) -> str:
    noun = {
        "allergy": "allergy",
        "immunization": "vaccination",
        "family_history": "in the family history",
        "goal": "goal",
        "care_plan": "care plan",
    }
    if not segments.concept and segments.classes:
        return _CLASS_NAMES.get(segments.classes[0], segments.classes[0])
    if not segments.concept:
        return {"encounter": "visit", "immunization": "vaccination"}.get(option.family, option.family.replace("_", " "))
    if option.family == "encounter" and terminology("encounter").named(segments.phrase.words) == {"inpatient"}:
        return "admission"
    cued = any(cue.firm or cue.name in ("shot", "given") for cue, _ in segments.cues)
    suffix = noun.get(option.family, "") if cued else ""
    if option.family == "medication" and not option.links:
        how = next((cue.name for cue, _ in segments.cues if cue.name in ("given", "dispensed")), "")
        suffix = f"being {how}" if how else "among the medications"
    return f"{segments.concept_text} {suffix if suffix.lower() not in segments.concept_text.lower() else ''}".strip()
