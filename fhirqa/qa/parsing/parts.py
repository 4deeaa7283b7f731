"""A part of a question is the question with the rest blanked out, so offsets hold. It is parsed on its own."""

import re
from collections.abc import Callable, Iterable

from fhirqa.grammar.tree import Form
from fhirqa.qa.parsing.parser import Parse, QuestionParser
from fhirqa.qa.parsing.segments import Segments

Span = tuple[int, int]
Parsers = Callable[[str], QuestionParser]


def blank(text: str, spans: Iterable[Span]) -> str:
    for start, end in spans:
        text = text[:start] + " " * (end - start) + text[end:]
    return text


def keep(text: str, spans: list[Span]) -> str:
    return "".join(char if any(start <= at < end for start, end in spans) else " " for at, char in enumerate(text))


def free(pattern: re.Pattern[str], segments: Segments) -> list[re.Match[str]]:
    """Its matches that begin outside every tag and name."""
    taken = [(one.start, one.end) for one in segments.tags if one.role != "person"] + list(segments.names)
    return [match for match in pattern.finditer(segments.question) if not any(a <= match.start() < b for a, b in taken)]


def merged(form: Form, parts: list[Parse], label: str = "") -> Parse:
    remark = "".join(dict.fromkeys(one.remark for one in parts))
    return Parse(form, label, remark, min(one.confidence for one in parts))
