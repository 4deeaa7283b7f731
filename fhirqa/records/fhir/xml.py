"""FHIR XML as the JSON that it stands for. fhir.resources' own reader refuses DSTU2 and whatever is not valid."""

import re
from collections import defaultdict
from typing import Any
from xml.etree import ElementTree

from fhirqa.errors import DataError

_FHIR = "{http://hl7.org/fhir}"
# XML does not show which elements are lists. Readers take one item for a list of one, so these are for people.
_LISTS = {"coding", "entry", "extension", "modifierExtension", "contained", "component", "given", "link"}
_NUMBER = re.compile(r"-?\d{1,18}(\.\d+)?([eE][-+]?\d{1,2})?")
_NUMERIC = re.compile(r".*(Integer|Decimal|Int)|(frequency|period|duration|count)(Max)?|total|factor|dimensions")
_QUANTITY = re.compile(r".*(Quantity|Age|Duration)|low|high|dose|quantity|numerator|denominator|origin|length")
_TEXTUAL = re.compile(r".*(String|Code)|text|display|code|value|id")


class ClinicalDocumentError(DataError):
    """A C-CDA was given."""


def from_xml(content: bytes, place: object) -> dict[str, Any]:
    try:
        root = ElementTree.fromstring(content.lstrip())  # expat fetches no entities, and limits their growth
        if root.tag.endswith("ClinicalDocument"):
            raise ClinicalDocumentError(
                f"{place}: this is a C-CDA document, not FHIR; export FHIR, or convert it to FHIR first"
            )
        if not root.tag.startswith(_FHIR):
            raise DataError(f"{place}: this is XML or HTML, but not FHIR")
        return _resource(root)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise DataError(f"{place}: not valid XML ({error})") from None
    except RecursionError:
        raise DataError(f"{place}: the XML is nested too deeply") from None


def _resource(element: ElementTree.Element) -> dict[str, Any]:
    return {"resourceType": element.tag.removeprefix(_FHIR), **_members(element)}


def _members(element: ElementTree.Element) -> dict[str, Any]:
    found: dict[str, list[Any]] = defaultdict(list)
    for child in element:
        if not child.tag.startswith(_FHIR):  # the narrative, which states nothing of its own
            continue
        name = child.tag.removeprefix(_FHIR)
        if "value" in child.attrib:
            found[name].append(_primitive(child.attrib["value"], name, element.tag.removeprefix(_FHIR)))
            if len(child):
                found[f"_{name}"].append(_members(child))
        elif len(child) and child[0].tag.removeprefix(_FHIR)[0].isupper():
            found[name].append(_resource(child[0]))
        elif members := _members(child):
            # An element with only extensions has no value.
            found[f"_{name}" if members.keys() == {"extension"} and name not in _LISTS else name].append(members)
    own = {name: items if len(items) > 1 or name in _LISTS else items[0] for name, items in found.items()}
    return {key: value for key, value in element.attrib.items() if key in ("id", "url")} | own


def _primitive(text: str, name: str, parent: str) -> Any:
    if (_NUMERIC.fullmatch(name) or (name == "value" and _QUANTITY.fullmatch(parent))) and _NUMBER.fullmatch(text):
        return int(text) if text.lstrip("-").isdecimal() else float(text)
    return text == "true" if text in ("true", "false") and not _TEXTUAL.fullmatch(name) else text
