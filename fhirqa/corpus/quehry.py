"""The XML in which the paper's authors published their corpora."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, SubElement, fromstring, indent, tostring

from fhirqa.corpus.annotations import Annotation, Mention, Tag
from fhirqa.corpus.lines import AnswerKind, kind_named
from fhirqa.errors import DataError
from fhirqa.files.reading import read_bytes
from fhirqa.grammar.syntax import parse
from fhirqa.grammar.tree import Call, Form, Lambda

_ROLES = {"patient": "person", "temporal_ref": "time", "location_ref": "location"}
_TYPES = {role: name for name, role in _ROLES.items()}


def read(path: Path) -> Iterator[Annotation]:
    try:
        root = fromstring(read_bytes(path))
    except (ParseError, ValueError, LookupError) as error:
        raise DataError(f"{path}: not valid XML ({error})") from None
    for number, node in enumerate(root.iter("Question"), 1):
        origin = f"{path}, question {node.get('id', number)}"
        try:
            yield _annotation(node, origin)
        except (KeyError, IndexError, ValueError):
            raise DataError(f"{origin}: it lacks its text or form, or its tokens and concepts do not fit") from None
        except RecursionError:
            raise DataError(f"{origin}: its form is nested too deeply") from None


def _annotation(node: Element, origin: str) -> Annotation:
    text = node.findtext("Lexical") or ""
    tokens = [(int(one.attrib["cs"]), int(one.attrib["cs"]) + int(one.attrib["cl"])) for one in node.iter("Token")]
    mentions, tags = [], []
    for concept in node.iter("Concept"):
        first = int(concept.attrib["ts"])
        start, end = tokens[first][0], tokens[first + int(concept.attrib["tl"]) - 1][1]
        if "CUI" in concept.attrib:
            cui = concept.attrib["CUI"].removeprefix("C")
            mentions.append(Mention(start, end, cui and f"umls|C{cui}", concept.get("value", "")))
        else:
            tags.append(Tag(start, end, _ROLES.get(role := concept.get("type", ""), role)))
    form = "".join(map(_form, node.findall("LogicalFormTree/Node")))
    simple_form = (node.findtext("SimpleLogicalForm") or "").strip()
    answer_kind = kind_named(node.findtext("Answer/Kind"))
    if not text.strip() or not (form or simple_form or answer_kind is AnswerKind.UNANSWERABLE):
        raise ValueError
    return Annotation(
        question=text,
        simple_form=simple_form,
        concepts=tuple(mentions),
        tags=tuple(tags),
        form=form,
        answer=tuple(one.attrib["id"] for one in node.iter("Resource")),
        patient=(node.findtext("Answer/PatientID") or "").strip(),
        id=node.get("id", ""),
        origin=origin,
        answer_kind=answer_kind,
    )


def _form(node: Element) -> str:
    value, children = node.attrib["value"], [_form(child) for child in node]
    if value == "and":
        return " ^ ".join(children)
    if value.startswith("lambda"):
        return f"{value}.{children[0]}"
    return f"{value}({', '.join(children)})" if children else value


def written(annotations: Iterable[Annotation]) -> str:
    root = Element("QuestionSet")
    for number, annotation in enumerate(annotations, 1):
        item = SubElement(root, "Item", id=str(number), subQuestions="1")
        SubElement(item, "OriginalQuestion").text = annotation.question
        _fill(SubElement(item, "Question", id=annotation.id or f"{number}.1"), annotation)
    indent(root)
    return tostring(root, encoding="unicode", xml_declaration=True) + "\n"


def _fill(node: Element, annotation: Annotation) -> None:
    SubElement(node, "Lexical").text = annotation.question
    tokens, listing = [one.span() for one in re.finditer(r"\w+|\S", annotation.question)], SubElement(node, "Tokens")
    for start, end in tokens:
        SubElement(listing, "Token", cs=str(start), cl=str(end - start))
    listing = SubElement(node, "Concepts")
    spans: list[Mention | Tag] = [*annotation.concepts, *annotation.tags]
    for span in spans:
        inside = [index for index, (start, end) in enumerate(tokens) if start < span.end and end > span.start]
        if isinstance(span, Tag):
            details = {"type": _TYPES.get(span.role, span.role)}
        else:
            details = {
                "CUI": span.code.removeprefix("umls|C") if span.code.startswith("umls|") else "",
                "value": span.name,
            }
        if inside:
            SubElement(listing, "Concept", details, ts=str(inside[0]), tl=str(len(inside)))
    if annotation.form:
        _tree(SubElement(node, "LogicalFormTree"), parse(annotation.form))
    SubElement(node, "SimpleLogicalForm").text = annotation.simple_form
    answer = SubElement(node, "Answer")
    SubElement(answer, "PatientID").text = annotation.patient
    if annotation.answer_kind is not AnswerKind.RECORDS:
        SubElement(answer, "Kind").text = annotation.answer_kind
    listing = SubElement(answer, "Resources")
    for reference in annotation.answer:
        SubElement(listing, "Resource", id=reference.rpartition("/")[2])


def _tree(parent: Element, form: Form) -> None:
    if isinstance(form, Lambda):
        node = SubElement(parent, "Node", value=f"lambda {form.variable}")
        node = SubElement(node, "Node", value="and") if len(form.conditions) > 1 else node
        for condition in form.conditions:
            SubElement(node, "Node", value=str(condition))
    elif isinstance(form, Call):
        node = SubElement(parent, "Node", value=form.operator)
        for argument in form.arguments:
            _tree(node, argument)
    else:
        SubElement(parent, "Node", value=str(form))
