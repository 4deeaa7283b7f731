"""Questions with several parts: two results compared, a landmark, an exception, concepts joined by "and" or "or"."""

import re
from dataclasses import replace
from functools import reduce

from fhirqa.grammar.tree import Call, Codes, Form, Name, Text, nodes, with_leaves
from fhirqa.grammar.types import Type
from fhirqa.qa.answer import Abstention, Status
from fhirqa.qa.execution.operators import OPERATORS
from fhirqa.qa.parsing.absence import not_understood
from fhirqa.qa.parsing.forms import as_answer
from fhirqa.qa.parsing.landmarks import age_at_landmark, around_landmark, near_landmark
from fhirqa.qa.parsing.pairs import find_pair
from fhirqa.qa.parsing.parser import Parse, QuestionParser
from fhirqa.qa.parsing.parts import Parsers, Span, blank, free, keep, merged
from fhirqa.qa.parsing.segments import Segments
from fhirqa.qa.parsing.tags import DETERMINER, X

_UP, _DOWN = "greater|higher|more|larger|bigger", "less|lower|smaller"
_OTHER_ONE = (
    rf"(?=\s+{DETERMINER}(?:first|second|third|initial|earliest|last|previous|prior|penult|next|one|that|what))"
)
_THAN = re.compile(
    rf"(?i)\b(?:(?P<up>{_UP})|{_DOWN})(?:\s+|\s(?P<inside>[^?]*?)\s)(?P<than>than|compared\s+(?:to|with)|versus|vs)\b"
    rf"|\b(?:(?P<risen>up\s+from|(?:above|exceed(?:s|ed)?){_OTHER_ONE})|down\s+from|below{_OTHER_ONE})\b"
)
_CHANGE = re.compile(
    r"(?i)\b(?:by\s+)?(?:how\s+much\s+)?(?:changes?d?|differences?|differs?|variation|variance|delta)\b"
    r"|\bhow\s+much\s+(?:higher|lower)\b"
)
_AGAINST = re.compile(
    r"(?i)\b(?:(?:when\s+|as\s+)?compared\s+(?:to|with)|in\s+comparison\s+(?:to|with)|relative\s+to|versus|vs\.?|against|than|and|to|from)\b"
)
_BETWEEN = re.compile(r"(?i)\b(?:between|by how much|how much)\b")
_EARLIER = re.compile(
    r"(?i)\b(?:the\s+)?(?:one\s+|time\s+)?(?:just\s+|right\s+)?(?:before(?:\s+(?:that|it))?|previous(?:ly)?|prior|preceding)\b"
)
_ANOTHER_STAY = re.compile(r"(?i)\s*(?:in|during|on)\s+(?:the|her|his|my)\s+\w+(?:\s+one)?\W*")  # "than in the first"
_EXCEPT = re.compile(r"(?i)\b(?:other\s+than|except(?:\s+for)?|besides|apart\s+from|excluding)\s+(?P<what>[^,?]+)")
_JOINT = re.compile(
    r"(?i)\s*(?:,|,?\s*(?P<word>and|or|but|&)(?P<negated>\s+not?)?)\s*(?:(?:an?|the|any|her|his|my|their|on)\s+)*"
)
_LEAD_IN = re.compile(
    r"(?i)\b(?:both|either(?:\s+of)?|(?:any|one|any\s+one|at\s+least\s+one)\s+of(?:\s+(?:the\s+following|these))?)\b"
)
_OF_ANY_CONCEPT = ("count", "time", "time_since")  # values of different things are not pooled
_MOST_CONCEPTS = 6


def parse_question(question: str, parsers: Parsers, plain: QuestionParser, only_found: bool = False) -> Parse:
    """`plain` has the whole question. Most are taken apart only where it does not understand them."""
    if parse := near_landmark(question, parsers) or age_at_landmark(question, parsers):
        return parse
    try:
        return plain.parse(only_found)
    except Abstention as abstention:
        if abstention.answer.status is not Status.UNSUPPORTED or only_found:
            raise
        for attempt in (_comparison, _two_results, around_landmark, _exception, _coordination):
            try:
                if parse := attempt(question, plain.segments, parsers):
                    return parse
            except Abstention as other:
                if other.answer.status is not Status.UNSUPPORTED:
                    raise
        raise


def _comparison(question: str, segments: Segments, parsers: Parsers) -> Parse | None:
    changes = free(_CHANGE, segments)
    asks_how_much = re.search(r"(?i)\bhow\s+(?:much|far)\b", question)
    for than in [] if asks_how_much else free(_THAN, segments):
        inside = than.span("inside") if than["inside"] else (than.start(), than.start())
        text = blank(question, [(than.start(), inside[0]), (inside[1], than.end())])
        if sides := _sides(question, text, (than.end(), than.end()), parsers, is_sure=True):
            return _compared("is_greater" if than["up"] or than["risen"] else "is_less", *sides)
    text = blank(question, [one.span() for one in (*changes, *free(_BETWEEN, segments))])
    joints = [one for one in free(_AGAINST, segments) if text[one.start()] != " "] if changes else []
    for joint in sorted(joints, key=lambda one: (one[0].lower() in ("and", "to", "from"), -one.start())):
        if not (sides := _sides(question, text, joint.span(), parsers)):
            continue
        is_spread = {getattr(one.form, "operator", "") for one in sides} == {"max", "min"}
        return _compared("spread" if is_spread else "difference", *sides)
    return None


def _two_results(question: str, segments: Segments, parsers: Parsers) -> Parse | None:
    if not (pair := find_pair(segments)):
        return None
    parser = parsers(blank(question, pair.spent))
    if not parser.segments.concept or parser.segments.has_selector:
        return None
    results = parser.parse(wanted=Type.EVENTS)
    picks = (Call(name, (results.form, *map(Name, numbers))) for name, *numbers in pair.selectors)
    return replace(results, form=Call(pair.operator, tuple(picks)))


def _compared(operator: str, first: Parse, second: Parse) -> Parse:
    return merged(Call(operator, (first.form, second.form)), [first, second], first.label)


def _sides(
    question: str, text: str, joint: Span, parsers: Parsers, is_sure: bool = False
) -> tuple[Parse, Parse] | None:
    """The two results on either side of `joint`. Unless it `is_sure` to join two, each must say which it is."""
    left, right = keep(text, [(0, joint[0])]), keep(text, [(joint[1], len(text))])
    looks_back = _EARLIER.search(right)
    right = blank(right, [looks_back.span()] if looks_back else [])
    sides = [parsers(side).segments for side in (left, right)]
    if _ANOTHER_STAY.fullmatch(right) and any(one.role == "stay" for one in sides[0].tags):
        raise not_understood([right.strip()])
    if not (looks_back or is_sure or all(side.has_selector for side in sides)):
        return None
    # What one side does not say, it shares with the other.
    texts = [_with_shared(question, own, other) for own, other in (sides, sides[::-1])]
    first, second = (parsers(one).parse(wanted=Type.EVENT) for one in texts)
    assert isinstance(first.form, Call) and isinstance(second.form, Call)
    if (looks_back and not sides[1].has_selector) or second.form == first.form:
        if first.form.operator != "latest" or second.form.operator != "latest":
            return None
        second = replace(second, form=Call("nth_last", (second.form.arguments[0], Name("2"))))
    return first, second


def _with_shared(question: str, own: Segments, other: Segments) -> str:
    spans = [one.span() for one in re.finditer(r"\S+", own.question)]
    spans += (
        []
        if own.concept
        else [(other.concept[0].start, other.concept[-1].end)]
        if other.names
        else [(one.start, one.end) for one in other.concept]
    )
    if not any(one.role in ("stay", "time") for one in own.tags):
        spans += [
            (one.start, one.end)
            for one in other.tags
            if one.role == "stay" or (one.role == "time" and own.has_selector and other.has_selector)
        ]
    return keep(question, spans)


def _exception(question: str, segments: Segments, parsers: Parsers) -> Parse | None:
    for match in free(_EXCEPT, segments):
        # What is left out is of the kind asked about: "allergic to anything but penicillin" leaves out no drug.
        kinds = [(one.start, one.end) for one in segments.triggers if one.meaning.cue and one.meaning.cue.firm]
        parser = parsers(keep(question, [match.span("what"), *kinds]))
        left_out = parser.parse(wanted=Type.EVENTS)
        concept = next((one for one in nodes(left_out.form) if isinstance(one, Codes | Text)), None)
        if concept and all(one.is_silent for one in parser.segments.tags):
            main = parsers(blank(question, [match.span()])).parse(conditions=(Call("other_than", (X, concept)),))
            return merged(main.form, [main, left_out], main.label)
    return None


def _union(forms: list[Form]) -> Form | None:
    """Forms that differ only in their concepts, as one about them all: "how many doses of this or that?"."""
    own = [next((one for one in nodes(form) if isinstance(one, Codes)), None) for form in forms]
    if not all(own) or not all(isinstance(one, Call) and one.operator in _OF_ANY_CONCEPT for one in forms):
        return None
    every = Codes(frozenset().union(*(one.codes for one in own if one)))
    pooled = {with_leaves(form, lambda one: every if one in own else one) for form in forms}
    return pooled.pop() if len(pooled) == 1 else None


def _coordination(question: str, segments: Segments, parsers: Parsers) -> Parse | None:
    items: list[Span] = []
    joints: list[re.Match[str]] = []
    for token in segments.concept:
        gap = re.sub(r"^[)\]%]+", "", question[items[-1][1] : token.start]) if items else ""
        in_name = items and any(start < items[-1][1] <= token.start < end for start, end in segments.names)
        if items and not in_name and (joint := _JOINT.fullmatch(gap)):
            joints.append(joint)
            items.append((token.start, token.end))
        else:
            items[-1:] = [(items[-1][0] if items else token.start, token.end)]
    connectives = {"or" if (one["word"] or "").lower() == "or" else "and" for one in joints if one["word"]}
    connectives = connectives or ({"and"} if len(joints) > 1 else set())  # "Na, K, creatinine"
    if len(connectives) != 1 or len(items) > _MOST_CONCEPTS or any(one["negated"] for one in joints[:-1]):
        return None
    # "Type 1 or 2 diabetes" and "left or right hip" share words; a part that names nothing shows it.
    text = blank(question, [one.span() for one in free(_LEAD_IN, segments)])
    parts, doubts = [], []
    for start, end in items:
        parser = parsers(blank(text, [(items[0][0], start), (end, items[-1][1])]))
        if not parser.segments.names_a_thing:
            return None
        try:
            parts.append(parser.parse())
        except Abstention as abstention:
            doubts.append(abstention)
    forms = [as_answer(one.form) for one in parts]
    is_yes_or_no = all(OPERATORS[form.operator].yes_or_no for form in forms)
    if doubts and not (parts and is_yes_or_no and connectives == {"or"}):
        raise doubts[0]
    if joints[-1]["negated"]:
        if not is_yes_or_no:
            return None
        forms[-1] = Call("negation", (forms[-1],))
    if connectives == {"or"} and not is_yes_or_no and (union := _union([one.form for one in parts])):
        return replace(merged(union, parts, question[items[0][0] : items[-1][1]]), remark="")
    operator = "together" if not is_yes_or_no else "either" if connectives == {"or"} else "both"
    form = reduce(lambda first, second: Call(operator, (first, second)), forms)
    return replace(merged(form, parts), remark="", unless_true=doubts[0] if doubts else None)
