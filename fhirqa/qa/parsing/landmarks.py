"""Questions that count from another record: before it, after it, near it, or the age at it."""

import re
from dataclasses import replace

from fhirqa.grammar.tree import Call, Text
from fhirqa.grammar.types import Type
from fhirqa.normalizer.vocabulary.terminology import terminology
from fhirqa.qa.execution.timeframes import AMOUNT
from fhirqa.qa.parsing.absence import not_understood
from fhirqa.qa.parsing.parser import Parse, QuestionParser
from fhirqa.qa.parsing.parts import Parsers, blank, free, keep, merged
from fhirqa.qa.parsing.segments import Segments
from fhirqa.qa.parsing.tags import X

_LANDMARK = re.compile(
    r"(?i)\b(?:(?P<next>right|just|immediately|directly)\s+)?"
    r"(?:(?P<before>before|(?:prior|previous)\s+to|until)|(?P<after>after|following|since|subsequent\s+to)|during|while)\s+(?P<what>[^,?]+)"
)
# These hold a time or a stay, which alone would be counted from now.
_NEAR = re.compile(
    rf"(?i)\b(?:(?:(?:with)?in|during|for|over)\s+(?:the\s+)?(?P<length>{AMOUNT}|day|week|month|year)\s+"
    r"(?:(?P<soon_after>after|following)|(?P<soon_before>before|prior\s+to|preceding)|(?P<near>of))"
    rf"|(?:(?:in|during|over|within)\s+)?(?:the\s+)?(?:(?P<opening>first)|(?P<closing>last|final))\s+(?P<part>{AMOUNT}|day|week|hour)\s+of"
    r"|(?P<same_day>(?:on\s+)?(?:the\s+)?same\s+day(?:\s+(?:as|that|of))?|(?:on\s+the|(?<=given\s))\s*(?:first\s+)?day\s+of)"
    r"|(?P<same_stay>(?:in|during)\s+(?:the\s+)?same\s+(?:hospital\s+)?(?:admission|stay|hospitali[sz]ation)\s+(?:as|that|in\s+which|when))"
    r")\s+(?P<what>[^,?]+)"
)
_WITHIN = re.compile(rf"(?i)(?:(?:with)?in|during)\s+(?P<length>{AMOUNT})")
_WHEN = r"(?P<joint>when|at\s+the\s+time\s+of|at|on|during|in)\s+(?P<what>[^,?]+)"
_AGE_AT = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"\bat\s+what\s+age\s+(?P<joint>was|were|did)\s+(?P<what>[^,?]+)",
        rf"^{_WHEN},.*\b(?:how\s+old|age)\b",
        rf"\b(?:how\s+old|age)\b.*?\b{_WHEN}",
    )
]


def _anchor(parser: QuestionParser, takes_the_end: bool = False) -> Parse:
    """The record that words name as a landmark. Unless they say which, there must be just one."""
    if parser.segments.is_about_the_end and not takes_the_end:
        raise not_understood([" ".join(parser.segments.question.split())])
    anchor = parser.parse(wanted=Type.EVENT)
    assert isinstance(anchor.form, Call)
    if any(_WITHIN.fullmatch(parser.segments.question[one.start : one.end]) for one in parser.segments.tags):
        raise not_understood(["within"])
    is_chosen = parser.segments.has_selector or any(one.role == "stay" for one in parser.segments.tags)
    return anchor if is_chosen else replace(anchor, form=Call("only", anchor.form.arguments[:1]))


def near_landmark(question: str, parsers: Parsers) -> Parse | None:
    if not (match := _NEAR.search(question)):
        return None
    parser = parsers(keep(question, [match.span("what")]))
    own = parser.segments
    is_a_record = own.concept or own.cues or any(one.role == "stay" for one in own.tags)
    if not is_a_record and not re.search(
        r"(?i)\b(?:first|last|final)\b", question[match.start() : match.start("what")]
    ):
        return None  # "in the month of March"
    if not is_a_record or match["closing"]:
        raise not_understood([match[0]])
    anchor = _anchor(parser)
    name = next((one for one in ("soon_before", "near", "same_day", "same_stay") if match[one]), "soon_after")
    length = match["length"] or match["part"]
    conditions = [Call(name, (X, anchor.form, *([Text(length)] if length else [])))]
    conditions += [Call("during", (X, anchor.form))] if match["opening"] else []
    main = parsers(blank(question, [match.span()])).parse(conditions=tuple(conditions))
    return merged(main.form, [main, anchor], main.label)


def age_at_landmark(question: str, parsers: Parsers) -> Parse | None:
    if not (match := next(filter(None, (pattern.search(question) for pattern in _AGE_AT)), None)):
        return None
    rest = parsers(blank(question, [(match.start("joint"), match.end("what"))]))
    parser = parsers(keep(question, [match.span("what")]))
    is_age = terminology("person").named(rest.segments.phrase.words) == {"age"} and not rest.segments.blocked
    own = parser.segments
    if not (is_age and (own.concept or own.cues) and not terminology("person").named(own.phrase.words) & {"death"}):
        return None
    rest.parse()  # refuses what it would refuse without the landmark, such as a relative's age
    if unused := [question[one.start : one.end] for one in rest.segments.tags if one.role != "person"]:
        raise not_understood(unused)
    anchor = _anchor(parser)
    return replace(anchor, form=Call("age_at", (anchor.form,)))


def around_landmark(question: str, segments: Segments, parsers: Parsers) -> Parse | None:
    for match in reversed(free(_LANDMARK, segments)):
        parser = parsers(keep(question, [match.span("what")]))
        # Nothing happens during a test: "what grew during the last culture?" is about the culture.
        if not (match["before"] or match["after"]) and (
            {"lab", "microbiology"}.intersection(parser.segments.classes)
            or any(cue.name == "tested" for cue, _ in parser.segments.cues)
        ):
            return parsers(blank(question, [(match.start(), match.start("what"))])).parse()
        name = "before" if match["before"] else "after" if match["after"] else "during"
        anchor = _anchor(parser, takes_the_end=name != "during")
        from_the_end = parser.segments.is_about_the_end
        spent = [match.span(), *(one.span() for one in re.finditer(r"(?i)\bnext\b", question) if match["after"])]
        condition = Call(f"{name}_end" if from_the_end else name, (X, anchor.form))
        # "After the operation, was it given within 24 hours?"
        if name != "during" and (within := _WITHIN.search(blank(question, spent))):
            if from_the_end:
                raise not_understood([within[0]])
            condition = Call(f"soon_{name}", (*condition.arguments, Text(within["length"])))
            spent.append(within.span())
        nearest = "earliest" if match["after"] and "since" not in match[0].lower() else ""
        nearest = "latest" if match["before"] and match["next"] else nearest
        main = parsers(blank(question, spent)).parse(
            conditions=(condition,),
            nearest=nearest,
        )
        return merged(main.form, [main, anchor], main.label)
    return None
