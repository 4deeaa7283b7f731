"""The subject of a question that names no one thing: "her labs", "the last admission"."""

from fhirqa.grammar.tree import Call, Name
from fhirqa.qa.execution.views import View
from fhirqa.qa.parsing.concepts.linking import family_of, preferred_kinds
from fhirqa.qa.parsing.concepts.narrowing import kinds_used
from fhirqa.qa.parsing.concepts.subjects import NoSuchSubject, Subject, Use, X, of_kind
from fhirqa.qa.parsing.roles import CUES, Cue
from fhirqa.records.model.chart import Kind

_NARROWEST_FIRST = ("ward", "icu", "readmission", "admission", "discharge", "any_visit")


def class_subject(cues: list[Cue], use: Use, view: View) -> Subject:
    if stays := [CUES[role] for role in _NARROWEST_FIRST if CUES[role] in cues]:
        cues = stays[:1]
    noun = _noun(cues)
    kinds = _kinds_of(noun, cues)
    if not kinds or not use.suits(kinds[0]) or (use.needs_numbers and noun.within not in ("intake", "output")):
        raise NoSuchSubject(family_of(noun.kinds[0]))
    if noun.within:
        return Subject((Call("in_class", (X, Name(noun.within))),), frozenset(kinds[:1]), noun.within)
    at_hand = _at_hand(view, use)
    chosen = kinds_used([kind for kind in kinds if kind in at_hand] or kinds[:1], cues, use)
    return Subject((of_kind(chosen),), chosen)


def _noun(cues: list[Cue]) -> Cue:
    """ "The first drug on her orders" is about drugs."""
    nouns = [cue for cue in cues if cue.within or cue.label] or cues
    nouns = sorted(nouns, key=lambda cue: (not cue.firm, cue.within in ("", "lab")))
    if not nouns or (len(nouns) > 1 and not nouns[0].firm and set(nouns[0].kinds).isdisjoint(nouns[1].kinds)):
        raise NoSuchSubject
    return nouns[0]


def _kinds_of(noun: Cue, cues: list[Cue]) -> list[Kind]:
    """Those that the other cues allow, the likeliest first."""
    order = preferred_kinds("", [cue.kinds for cue in cues if cue is not noun] + [noun.kinds])
    kinds = [kind for kind in order if family_of(kind) == family_of(noun.kinds[0]) and kind in noun.kinds]
    return [kind for kind in kinds if all(kind in cue.kinds for cue in cues if cue.firm and cue.says != "family")]


def _at_hand(view: View, use: Use) -> set[Kind]:
    """The chart's kinds of record. Where a route is asked for, those that give one."""
    groups = view.index.groups
    at_hand = {kind for kind, _, _ in groups}
    if "has_route" in use.operators:
        return {kind for (kind, _, _), own in groups.items() if any(one.route for one in own)} or at_hand
    return at_hand
