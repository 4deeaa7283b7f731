"""Reads a patient's free text: attachments, inline or in a Binary, and `note` fields."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from typing import Any

from fhirqa.files.reading import LONGEST_NOTE
from fhirqa.records.fhir.attachments import UnreadableError, preference, text_of
from fhirqa.records.fhir.datatypes import MalformedError, labels, moment
from fhirqa.records.fhir.entries import DOCUMENT, Entry, base_of, contained_in, spellings, target_of
from fhirqa.records.fhir.layout import LAYOUTS, TABLE, strings, walk
from fhirqa.records.fhir.references import References
from fhirqa.records.model.chart import Event, Kind, Note

_DOCUMENTS = TABLE["documents"]


def may_have_notes(entry: Entry) -> bool:
    """Most records have none, and this is quicker than reading them."""
    return any(map(entry.json.__contains__, _note_keys(entry.type)))


@cache
def _note_keys(resource_type: str) -> set[str]:
    return {
        '"' + path.partition(".")[0] + '"' for path in (*LAYOUTS[resource_type]["note"], *_DOCUMENTS["attachments"])
    }


def in_force(documents: list[Entry]) -> list[Entry]:
    """Some systems call every note but the last superseded, so a document is replaced only when another says so."""
    kept = [
        one for one in documents if set(labels(walk(one.load(), _DOCUMENTS["status"]))).isdisjoint(_DOCUMENTS["void"])
    ]
    replaced = {
        name
        for entry in kept
        for link in walk(entry.load(), ["relatesTo"])
        if "replaces" in labels(walk(link, ["code"]))
        for target in walk(link, ["target"])
        for names in spellings(target_of(target))
        for name in names
    }
    return [entry for entry in kept if replaced.isdisjoint(entry.names)]


def notes_in(entry: Entry, event: Event | None, references: References) -> tuple[list[Note], Counter[str]]:
    """Of a DocumentReference, or of the resource behind an event; and why any of its notes could not be read."""
    resource = entry.load()
    if event:
        blank = Note(entry.reference, "", event.time, event.encounter, event.kind is Kind.FAMILY_HISTORY)
        fields = strings(resource, *LAYOUTS[entry.type]["note"])
    else:
        try:
            time = moment(resource, _DOCUMENTS["time"])
        except MalformedError:
            return [], Counter(["document whose date is not a FHIR date"])
        visit = references.visit(map(target_of, walk(resource, _DOCUMENTS["encounter"])), entry)
        blank, fields = Note(entry.reference, "", time, visit), []
    attachments = [one for one in walk(resource, _DOCUMENTS["attachments"]) if isinstance(one, dict)]
    texts, unread = _attached(attachments, entry, references)
    if not event and not attachments:
        unread["document without an attachment"] += 1
    return within_limit([replace(blank, text=text) for text in (*texts, *fields) if text.strip()], unread), unread


def within_limit(notes: list[Note], unread: Counter[str]) -> list[Note]:
    """`unread` gains the others."""
    unread.update(f"note of over {LONGEST_NOTE:,} characters" for note in notes if len(note.text) > LONGEST_NOTE)
    return [note for note in notes if len(note.text) <= LONGEST_NOTE]


def _attached(attachments: list[Any], entry: Entry, references: References) -> tuple[list[str], Counter[str]]:
    """Attachments in several formats are one document, so the best format that can be read stands for it."""
    by_format: dict[int, list[Any]] = defaultdict(list)
    for attachment in attachments:
        by_format[preference("".join(strings(attachment, "contentType")))].append(attachment)
    failures = []
    for _, alike in sorted(by_format.items()):
        texts, unread = [], Counter[str]()
        for attachment in alike:
            try:
                texts.append(_text(attachment, entry, references))
            except UnreadableError as error:
                unread[str(error)] += 1
        if texts:
            return texts, unread
        failures.append(unread)
    return [], failures[0] if failures else Counter()


def _text(attachment: Any, entry: Entry, references: References) -> str:
    holder, url = attachment, "".join(strings(attachment, "url"))
    if not strings(attachment, "data"):
        if not url:
            raise UnreadableError("attachment with neither data nor a URL")
        holder = _binary(url, entry, references)
    content_type = "".join((strings(holder, "contentType") or strings(attachment, "contentType"))[:1])
    return text_of("".join(strings(holder, "data", "content")[:1]), content_type)


def _binary(url: str, entry: Entry, references: References) -> Any:
    if url.startswith("#"):
        binary = contained_in(entry.load(), url)
    else:
        found = references.resolve(url, entry)
        # A server's resources keep no URL, and the same id on another server is another document.
        is_elsewhere = found and re.match("https?://", found.origin) and base_of(url) not in ("", found.origin)
        binary = found.load() if found and not is_elsewhere else None
    if not binary or binary.get("resourceType") != "Binary":
        raise UnreadableError("attachment whose URL leads to no Binary in the data")
    guard = {"subject": binary.get("securityContext")}
    if "Patient/" in target_of(guard["subject"]) and not references.shares_patient(guard, entry):
        raise UnreadableError("attachment whose Binary is another patient's")
    return binary


def without_copies(notes: Iterable[Note]) -> list[Note]:
    """The same words are one note, unless written at different visits or, failing visits, on different days."""
    by_words: dict[str, list[Note]] = defaultdict(list)
    for note in sorted(notes, key=_fullest_first):
        kept = by_words["".join(re.findall(r"\w+", note.text))]
        if all(_are_apart(note, other) for other in kept):
            kept.append(note)
    return sorted((note for kept in by_words.values() for note in kept), key=lambda one: (one.reference, one.text))


def _fullest_first(note: Note) -> tuple[object, ...]:
    """A document stands for the report that repeats it."""
    return not note.encounter, not note.time, not note.reference.startswith(DOCUMENT), note.reference, note.text


def _are_apart(note: Note, other: Note) -> bool:
    if note.encounter and other.encounter:
        return note.encounter != other.encounter
    return bool(note.time and other.time and note.time.date != other.time.date)
