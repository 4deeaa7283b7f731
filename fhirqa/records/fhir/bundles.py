"""The resources in a bundle, and notices of what it says besides: what was deleted, and what it lacks.

A notice is shaped like a resource, so that files and stores carry it as they do any other.
"""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from fhirqa.records.fhir.layout import strings, walk

DELETION, PAGE = "fhirqa-deletion", "fhirqa-page"
NOTICES = frozenset({DELETION, PAGE})
_DELETED = re.compile(r"(?:(https?://.+)/|/)?([A-Z][A-Za-z]+)/([^/?]+)(?:/_history/([^/?]+))?(?:\?.*)?")
_SHORTFALLS = {"incomplete", "too-costly", "timeout", "throttled", "suppressed"}
_Json = dict[str, Any]


def is_bundle(document: Any) -> bool:
    return isinstance(document, dict) and document.get("resourceType") == "Bundle"


def unpack(document: Any, origin: str, skipped: Counter[str]) -> Iterator[tuple[_Json, str, str]]:
    """The resources in a resource, a list of resources or a bundle, nested or not."""
    pending = [(document, "")]
    while pending:
        document, full_url = pending.pop()
        if isinstance(document, list):
            pending.extend((item, "") for item in document)
        elif not isinstance(document, dict) or not isinstance(document.get("resourceType"), str):
            skipped["JSON that is not a FHIR resource"] += 1
            if isinstance(document, dict) and "transactionTime" in document:
                yield from ((one, "", origin) for one in _manifest(document))
        elif document["resourceType"] == "OperationOutcome":
            yield document, full_url, origin
            yield {"resourceType": PAGE, "is_outcome": True, **_problems([document])}, "", origin
        elif not is_bundle(document):
            yield document, full_url, origin
        else:
            yield from ((one, url, origin) for one, url in _open(document, pending, skipped))


def _open(bundle: _Json, pending: list[tuple[Any, str]], skipped: Counter[str]) -> Iterator[tuple[_Json, str]]:
    """Gives a bundle's notices and outcomes, and adds its other entries to `pending`."""
    entries = bundle.get("entry") or []
    entries = entries if isinstance(entries, list) else [entries]
    skipped["link to a bundle's next page"] += "next" in strings(bundle, "link.relation")
    if page := _page(bundle):
        yield page, ""
    for place, entry in enumerate(entries):
        url = str(entry.get("fullUrl") or "") if isinstance(entry, dict) else ""
        if isinstance(entry, dict) and "request" in entry and _deletes(entry):
            yield from ((one, "") for one in _deletion(bundle, entries, place))
        elif not isinstance(entry, dict) or "resource" not in entry:
            skipped["bundle entry without a resource"] += 1
        elif page and _is_outcome(entry["resource"]):  # the page's notice tells of it
            yield entry["resource"], url
        else:
            pending.append((entry["resource"], url))


def _manifest(manifest: _Json) -> Iterator[_Json]:
    """A notice for each type of which a Bulk manifest lists files, with their counts where it gives them."""
    if manifest.get("error"):
        yield {"resourceType": PAGE, "is_manifest": True}
    listed: dict[str, dict[str, int | None]] = {}
    for section in ("output", "deleted"):
        for file in (one for one in walk(manifest, [section]) if isinstance(one, dict) and one.get("count") != 0):
            name = DELETION if section == "deleted" else "".join(strings(file, "type"))
            count = "".join(strings(file, "count"))
            listed.setdefault(name, {})["".join(strings(file, "url"))] = int(count) if count.isdecimal() else None
    for name, files in listed.items():
        yield {
            "resourceType": PAGE,
            "listed": name,
            "counts": list(files.values()),
            # These tell it from another notice. A URL's query may hold a secret.
            "export": [*strings(manifest, "transactionTime"), *(url.partition("?")[0] for url in files)],
            "is_update": name == DELETION or "_since" in "".join(strings(manifest, "request")),
        }


def _is_outcome(resource: Any) -> bool:
    return isinstance(resource, dict) and resource.get("resourceType") == "OperationOutcome"


def _deletes(entry: _Json) -> bool:
    status = "".join(strings(entry, "response.status"))
    has_failed = status.startswith(("4", "5")) and not status.startswith("410")
    return "".join(strings(entry, "request.method")).upper() == "DELETE" and not has_failed


def _deletion(bundle: _Json, entries: list[Any], place: int) -> Iterator[_Json]:
    entry = entries[place]
    urls = strings(entry, "request.url", "fullUrl")
    if not (target := next(filter(None, map(_DELETED.fullmatch, urls)), None)):
        text = "".join(urls[:1]).partition("?")[0]
        yield {"resourceType": PAGE, "problem": "a deletion by search could not be applied", "text": text}
        return
    _, kind, own_id, version = target.groups()
    base = next((found[1] for found in map(_DELETED.fullmatch, urls) if found and found[1]), "")
    is_history = bundle.get("type") == "history"
    times = strings(entry, "response.lastModified") or (
        [] if is_history else strings(bundle, "meta.lastUpdated", "timestamp")
    )
    version = version or re.sub(r"\D", "", "".join(strings(entry, "response.etag")))

    def holds(others: list[Any]) -> bool:
        return any(strings(one, "resource.resourceType", "resource.id") == [kind, own_id] for one in others)

    # In a history, versions on both sides of a deletion show that the record was restored.
    if is_history and not (times or version) and holds(entries[:place]) and holds(entries[place + 1 :]):
        return
    meta = {"lastUpdated": "".join(times[:1]), "versionId": version}
    yield {"resourceType": DELETION, "type": kind, "target": own_id, "base": base, "meta": meta}


def _problems(outcomes: list[Any]) -> _Json:
    issues = [
        issue
        for outcome in outcomes
        for issue in walk(outcome, ["issue"])
        if {"error", "fatal"} & {*strings(issue, "severity")} or _SHORTFALLS & {*strings(issue, "code")}
    ]
    if not issues:
        return {}
    text = " ".join(one for issue in issues for one in strings(issue, "diagnostics", "details.text"))
    if all(strings(issue, "code") == ["suppressed"] for issue in issues):
        return {"problem": "the server may have withheld some", "text": text, "is_filtered": True}
    return {"problem": "an OperationOutcome says that the export or search is incomplete", "text": text}


def _page(bundle: _Json) -> _Json | None:
    """For the result of a search: where it lies among the other pages, and whose records it holds."""
    links = {"".join(strings(one, "relation")): "".join(strings(one, "url")) for one in walk(bundle, ["link"])}
    if bundle.get("type") not in ("searchset", "history") and "next" not in links:
        return None
    entries = walk(bundle, ["entry"])
    resources = [one for one in walk(bundle, ["entry.resource"]) if isinstance(one, dict)]
    total = "".join(strings(bundle, "total"))
    names = ["/".join(strings(one, "resourceType", "id")) for one in resources if not _is_outcome(one)]
    subjects = {name for one in resources for name in strings(one, "subject.reference", "patient.reference")}
    return {
        "resourceType": PAGE,
        "links": links,
        "total": int(total) if total.isdecimal() else 0,
        "count": len(entries) - sum(map(_is_outcome, resources)),
        "first": names[:1] + names[-1:],  # tells it from another page, and from a copy
        "subjects": sorted(subjects | {name for name in names if name.startswith("Patient/")}),
        **_problems(list(filter(_is_outcome, resources))),
    }
