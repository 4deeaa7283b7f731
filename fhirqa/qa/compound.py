"""Questions with several parts: two results compared, an event as a landmark, concepts joined by "and" or "or".

Each part is the question with the other parts blanked out, so offsets hold, and is parsed as a question of its own.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import reduce

from fhirqa.grammar.tree import Call, Codes, Form, Name, Text, nodes, with_leaves
from fhirqa.grammar.types import Type
from fhirqa.normalizer.terminology import terminology
from fhirqa.qa.absence import not_understood
from fhirqa.qa.answer import Abstention, Status
from fhirqa.qa.forms import as_answer
from fhirqa.qa.operators import OPERATORS
from fhirqa.qa.pairs import Span, find_pair
from fhirqa.qa.parser import Parse, QuestionParser
from fhirqa.qa.segments import Segments
from fhirqa.qa.tags import DETERMINER, X
from fhirqa.qa.timeframes import AMOUNT

Parsers = Callable[[str], QuestionParser]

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
_LANDMARK = re.compile(
    r"(?i)\b(?:(?:right|just|immediately)\s+)?"
    r"(?:(?P<before>before|prior\s+to|until)|(?P<after>after|following|since)|during|while)\s+(?P<what>[^,?]+)"
)
# These hold a time or a stay, which alone would be counted from now.
_NEAR = re.compile(
    rf"(?i)\b(?:(?:(?:with)?in|during|for|over)\s+(?:the\s+)?(?P<length>{AMOUNT})\s+"
    r"(?:(?P<soon_after>after|following)|(?P<soon_before>before|prior\s+to|preceding)|(?P<near>of))"
    rf"|(?:(?:in|during|over|within)\s+)?(?:the\s+)?(?:(?P<opening>first)|(?P<closing>last|final))\s+(?P<part>{AMOUNT})\s+of"
    r"|(?P<same_day>(?:on\s+)?(?:the\s+)?same\s+day(?:\s+(?:as|that|of))?|(?:on\s+the|(?<=given\s))\s*(?:first\s+)?day\s+of)"
    r"|(?P<same_stay>(?:in|during)\s+(?:the\s+)?same\s+(?:hospital\s+)?(?:admission|stay|hospitali[sz]ation)\s+(?:as|that|in\s+which|when))"
    r")\s+(?P<what>[^,?]+)"
)
_WITHIN = re.compile(rf"(?i)(?:(?:with)?in|during)\s+(?P<length>{AMOUNT})")
_AGE_AT = re.compile(
    r"(?i)\b(?:how\s+old|age)\b.*?\b(?P<joint>when|at\s+the\s+time\s+of|at|on|during|in)\s+(?P<what>[^,?]+)"
)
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
    if parse := _near(question, plain.segments, parsers) or _age_at(question, parsers):
        return parse
    try:
        return plain.parse(only_found)
    except Abstention as abstention:
        if abstention.answer.status is not Status.UNSUPPORTED or only_found:
            raise
        for attempt in (_comparison, _two_results, _landmark, _exception, _coordination):
            try:
                if parse := attempt(question, plain.segments, parsers):
                    return parse
            except Abstention as other:
                if other.answer.status is not Status.UNSUPPORTED:
                    raise
        raise


def _blank(text: str, spans: Iterable[Span]) -> str:
    for start, end in spans:
        text = text[:start] + " " * (end - start) + text[end:]
    return text


def _keep(text: str, spans: list[Span]) -> str:
    return "".join(char if any(start <= at < end for start, end in spans) else " " for at, char in enumerate(text))


def _free(pattern: re.Pattern[str], segments: Segments) -> list[re.Match[str]]:
    """Its matches that begin outside every tag and name."""
    taken = [(one.start, one.end) for one in segments.tags if one.role != "person"] + list(segments.names)
    return [match for match in pattern.finditer(segments.question) if not any(a <= match.start() < b for a, b in taken)]


def _merged(form: Form, parts: list[Parse], label: str = "") -> Parse:
    remark = "".join(dict.fromkeys(one.remark for one in parts))
    return Parse(form, label, remark, min(one.confidence for one in parts))


def _comparison(question: str, segments: Segments, parsers: Parsers) -> Parse | None:
    changes = _free(_CHANGE, segments)
    asks_how_much = re.search(r"(?i)\bhow\s+(?:much|far)\b", question)
    for than in [] if asks_how_much else _free(_THAN, segments):
        inside = than.span("inside") if than["inside"] else (than.start(), than.start())
        text = _blank(question, [(than.start(), inside[0]), (inside[1], than.end())])
        if sides := _sides(question, text, (than.end(), than.end()), parsers, is_sure=True):
            return _compared("is_greater" if than["up"] or than["risen"] else "is_less", *sides)
    text = _blank(question, [one.span() for one in (*changes, *_free(_BETWEEN, segments))])
    joints = [one for one in _free(_AGAINST, segments) if text[one.start()] != " "] if changes else []
    for joint in sorted(joints, key=lambda one: (one[0].lower() in ("and", "to", "from"), -one.start())):
        if not (sides := _sides(question, text, joint.span(), parsers)):
            continue
        is_spread = {getattr(one.form, "operator", "") for one in sides} == {"max", "min"}
        return _compared("spread" if is_spread else "difference", *sides)
    return None


def _two_results(question: str, segments: Segments, parsers: Parsers) -> Parse | None:
    if not (pair := find_pair(segments)):
        return None
    parser = parsers(_blank(question, pair.spent))
    if not parser.segments.concept or parser.segments.has_selector:
        return None
    results = parser.parse(wanted=Type.EVENTS)
    picks = (Call(name, (results.form, *map(Name, numbers))) for name, *numbers in pair.selectors)
    return replace(results, form=Call(pair.operator, tuple(picks)))


def _compared(operator: str, first: Parse, second: Parse) -> Parse:
    return _merged(Call(operator, (first.form, second.form)), [first, second], first.label)


def _sides(
    question: str, text: str, joint: Span, parsers: Parsers, is_sure: bool = False
) -> tuple[Parse, Parse] | None:
    """The two results on either side of `joint`. Unless it `is_sure` to join two, each must say which it is."""
    left, right = _keep(text, [(0, joint[0])]), _keep(text, [(joint[1], len(text))])
    looks_back = _EARLIER.search(right)
    right = _blank(right, [looks_back.span()] if looks_back else [])
    sides = [parsers(side).segments for side in (left, right)]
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
    return _keep(question, spans)


def _anchor(parser: QuestionParser) -> Parse:
    """The record that words name as a landmark. Unless they say which, there must be just one."""
    anchor = parser.parse(wanted=Type.EVENT)
    assert isinstance(anchor.form, Call)
    if any(_WITHIN.fullmatch(parser.segments.question[one.start : one.end]) for one in parser.segments.tags):
        raise not_understood(["within"])
    is_chosen = parser.segments.has_selector or any(one.role == "stay" for one in parser.segments.tags)
    return anchor if is_chosen else replace(anchor, form=Call("only", anchor.form.arguments[:1]))


def _near(question: str, segments: Segments, parsers: Parsers) -> Parse | None:
    if not (match := _NEAR.search(question)):
        return None
    parser = parsers(_keep(question, [match.span("what")]))
    if not (parser.segments.concept or parser.segments.cues or any(one.role == "stay" for one in parser.segments.tags)):
        return None
    if match["closing"] or (parser.segments.is_about_the_end and not parser.segments.concept):
        raise not_understood([match[0]])
    anchor = _anchor(parser)
    name = next((one for one in ("soon_before", "near", "same_day", "same_stay") if match[one]), "soon_after")
    length = match["length"] or match["part"]
    conditions = [Call(name, (X, anchor.form, *([Text(length)] if length else [])))]
    conditions += [Call("during", (X, anchor.form))] if match["opening"] else []
    main = parsers(_blank(question, [match.span()])).parse(conditions=tuple(conditions))
    return _merged(main.form, [main, anchor], main.label)


def _age_at(question: str, parsers: Parsers) -> Parse | None:
    if not (match := _AGE_AT.search(question)):
        return None
    rest = parsers(_blank(question, [(match.start("joint"), match.end())])).segments
    parser = parsers(_keep(question, [match.span("what")]))
    is_age = terminology("person").named(rest.phrase.words) == {"age"} and not rest.blocked
    own = parser.segments
    if not (is_age and (own.concept or own.cues) and not terminology("person").named(own.phrase.words) & {"death"}):
        return None
    anchor = _anchor(parser)
    return replace(anchor, form=Call("age_at", (anchor.form,)))


def _landmark(question: str, segments: Segments, parsers: Parsers) -> Parse | None:
    for match in reversed(_free(_LANDMARK, segments)):
        parser = parsers(_keep(question, [match.span("what")]))
        # Nothing happens during a test: "what grew during the last culture?" is about the culture.
        if not (match["before"] or match["after"]) and (
            {"lab", "microbiology"}.intersection(parser.segments.classes)
            or any(cue.name == "tested" for cue, _ in parser.segments.cues)
        ):
            return parsers(_blank(question, [(match.start(), match.start("what"))])).parse()
        anchor = _anchor(parser)
        name = "before" if match["before"] else "after" if match["after"] else "during"
        name += "_end" if parser.segments.is_about_the_end and name != "during" else ""
        spent = [match.span(), *(one.span() for one in re.finditer(r"(?i)\bnext\b", question) if match["after"])]
        condition = Call(name, (X, anchor.form))
        # "After the operation, was it given within 24 hours?"
        if name in ("after", "before") and (within := _WITHIN.search(_blank(question, spent))):
            condition = Call(f"soon_{name}", (*condition.arguments, Text(within["length"])))
            spent.append(within.span())
        main = parsers(_blank(question, spent)).parse(
            conditions=(condition,),
            nearest="earliest" if match["after"] and "since" not in match[0].lower() else "",
        )
        return _merged(main.form, [main, anchor], main.label)
    return None


def _exception(question: str, segments: Segments, parsers: Parsers) -> Parse | None:
    for match in _free(_EXCEPT, segments):
        # What is left out is of the kind asked about: "allergic to anything but penicillin" leaves out no drug.
        kinds = [(one.start, one.end) for one in segments.triggers if one.meaning.cue and one.meaning.cue.firm]
        parser = parsers(_keep(question, [match.span("what"), *kinds]))
        left_out = parser.parse(wanted=Type.EVENTS)
        concept = next((one for one in nodes(left_out.form) if isinstance(one, Codes | Text)), None)
        if concept and all(one.is_silent for one in parser.segments.tags):
            main = parsers(_blank(question, [match.span()])).parse(conditions=(Call("other_than", (X, concept)),))
            return _merged(main.form, [main, left_out], main.label)
    return None


def _union(forms: list[Form]) -> Form | None:
    """Forms that differ only in their concepts, as one about them all: "how many doses of this or that?"."""
    own = [next((one for one in nodes(form) if isinstance(one, Codes)), None) for form in forms]
    if not all(own) or not all(isinstance(one, Call) and one.operator in _OF_ANY_CONCEPT for one in forms):
        return None
    every = Codes(frozenset().union(*(one.codes for one in own if one)))
    merged = {with_leaves(form, lambda one: every if one in own else one) for form in forms}
    return merged.pop() if len(merged) == 1 else None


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
    text = _blank(question, [one.span() for one in _free(_LEAD_IN, segments)])
    parts, doubts = [], []
    for start, end in items:
        parser = parsers(_blank(text, [(items[0][0], start), (end, items[-1][1])]))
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
        return replace(_merged(union, parts, question[items[0][0] : items[-1][1]]), remark="")
    operator = "together" if not is_yes_or_no else "either" if connectives == {"or"} else "both"
    form = reduce(lambda first, second: Call(operator, (first, second)), forms)
    return replace(_merged(form, parts), remark="", unless_true=doubts[0] if doubts else None)
