"""The text of an attachment: plain, HTML or RTF."""

import binascii
import re
from base64 import b64decode
from email.message import Message

from selectolax.lexbor import LexborHTMLParser
from striprtf.striprtf import rtf_to_text

# The formats that are read, the most faithful first.
FORMATS = ("text/plain", "text/markdown", "text/html", "application/xhtml+xml", "text/rtf", "application/rtf")

_BLOCKS = "p, div, br, tr, li, dt, h1, h2, h3, h4, h5, h6, table, ul, ol, dl, pre, hr, section, blockquote"
_LINE, _CELL = "\ue000", "\ue001"  # stand-ins that outlast the folding of white space


class UnreadableError(ValueError):
    """Its message is a reason to count by, and holds nothing of the note."""


def _header(content_type: str) -> Message:
    header = Message()
    header["Content-Type"] = " ".join(content_type.split())
    return header


def preference(content_type: str) -> int:
    kind = _header(content_type).get_content_type()
    return FORMATS.index(kind) if kind in FORMATS else len(FORMATS)


def text_of(data: str, content_type: str) -> str:
    """From base64. With no content type it is plain text, and with no charset UTF-8."""
    header = _header(content_type)
    kind = header.get_content_type()
    if kind not in FORMATS:
        raise UnreadableError(f"attachment of type {kind[:60]}")
    try:
        content = b64decode("".join(data.split()), validate=True)
        text = content.decode(header.get_content_charset("latin-1" if "rtf" in kind else "utf-8"))
        text = rtf_to_text(text) if "rtf" in kind else _from_html(text) if "html" in kind else text
    except (UnicodeError, LookupError):
        raise UnreadableError("attachment that is not in its declared character set, or UTF-8") from None
    except (binascii.Error, ValueError):
        raise UnreadableError("attachment that is not base64") from None
    if "\x00" in text or text.startswith("%PDF"):
        raise UnreadableError("attachment that is not text")
    if not text.strip():
        raise UnreadableError("empty attachment")
    return text.removeprefix("\ufeff").encode(errors="replace").decode()


def _from_html(html: str) -> str:
    """Lines and cells are kept apart, as headings, lists and forms depend on them."""
    tree = LexborHTMLParser(html)
    tree.strip_tags(["head", "script", "style", "template", "del", "s", "strike"])
    for node in tree.css("pre"):
        node.replace_with(_LINE + node.text().replace("\n", _LINE) + _LINE)
    for node in tree.css(_BLOCKS):
        node.insert_before(_LINE + "- " * (node.tag == "li"))
        node.insert_after(_LINE)
    for node in tree.css("td, th, dd"):
        node.insert_after(_CELL)
    text = " ".join(tree.text().split())
    return re.sub(f" ?{_CELL} ?", "\t", re.sub(f"[ {_CELL}]*{_LINE}[ {_LINE}]*", "\n", text)).strip()
