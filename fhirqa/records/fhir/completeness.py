"""Whose charts some files hold only in part, by the notices of their pages and errors."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from pathlib import PurePath
from urllib.parse import parse_qsl, urlsplit

from fhirqa.records.fhir.bundles import DELETION
from fhirqa.records.fhir.entries import DOCUMENT, Entry
from fhirqa.records.fhir.files import Resource
from fhirqa.records.fhir.layout import LAYOUTS
from fhirqa.records.fhir.manifests import Tally, shortfalls
from fhirqa.records.fhir.people import Owners
from fhirqa.records.model.chart import MEDICATIONS, Extent, Gap

EVERY_TYPE = "*"
_TYPES = frozenset({*LAYOUTS, DOCUMENT})
# What a listed file bears on, where that is not its own type.
_BEARS_ON = {
    DELETION: {EVERY_TYPE},
    "": {EVERY_TYPE},
    "Medication": {name for name, layout in LAYOUTS.items() if layout["kind"] in MEDICATIONS},
}
_SEARCHED_TYPE = re.compile(r"(?:^|[/ ])([A-Z][A-Za-z]+)(?=/?(?:_search|_history)?(?:[? ]|$))")
_PATIENT = re.compile(r"[?&](?:patient|subject)(?::Patient|%3APatient)?=(?:Patient(?:/|%2F))?([^&]+)|Patient/([^/?]+)/")


def _address(url: str) -> tuple[object, ...]:
    """Proxies change the host, and servers the order of the parameters."""
    parts = urlsplit(url.replace("[", ""))
    return parts.path.rstrip("/").rpartition("/")[2], *sorted(parse_qsl(parts.query))


def unmet(notices: list[Entry], tally: Tally) -> dict[Entry, str]:
    """The notices that still stand when all the pages are taken together, each with its reason."""
    pages = {entry: entry.load() for entry in notices}
    searches, has_outcomes = _Searches(pages), any("is_outcome" in page for page in pages.values())
    reasons = {}
    for entry, page in pages.items():
        if lack := searches.lack(entry, page):
            reasons[entry] = lack
        elif "is_manifest" in page and not has_outcomes:
            reasons[entry] = "the export's manifest lists an error file, which is not in the data"
        elif "problem" in page:
            reasons[entry] = page["problem"]
    return reasons | dict(shortfalls(pages, tally))


class _Searches:
    """The pages of searches, as their links and their counts put them together."""

    def __init__(self, pages: Mapping[Entry, Resource]) -> None:
        self._links = {
            entry: {name.removesuffix("ious"): _address(url) for name, url in page.get("links", {}).items()}
            for entry, page in pages.items()
        }
        self._linked = {(name, address) for own in self._links.values() for name, address in own.items()}
        self._counts: dict[object, dict[object, int]] = defaultdict(dict)
        for page in pages.values():
            self._counts[_search(page)][tuple(page.get("first", ()))] = page.get("count", 0)

    def lack(self, entry: Entry, page: Resource) -> str:
        """How this page shows that its search is not all there, if it does."""
        own, linked, total = self._links[entry], self._linked, page.get("total", 0)
        ends = [
            ("self", own[name]) in linked or (back, own.get("self")) in linked
            for name, back in (("next", "prev"), ("prev", "next"))
            if name in own
        ]
        is_chained = any(ends) or ("next", own.get("self")) in linked
        pieces = self._counts[_search(page)]
        is_short = sum(pieces.values()) < total
        if not all(ends) and (is_short or not total or len(pieces) == 1):
            return "a page of the search is missing"
        if is_short and not is_chained:
            return f"the search found {total} records, and the file holds {page['count']}"
        return ""


def _search(page: Resource) -> tuple[object, ...]:
    """What the pages of one search have in common, where their links do not join them."""
    subjects = page.get("subjects", ())
    return page.get("total"), subjects[0] if len(subjects) == 1 else ""


def gaps_from(
    reasons: dict[Entry, str], owners: Owners, origins: Callable[[], Mapping[str, set[str]]]
) -> Iterator[tuple[Entry, str, str, Gap]]:
    """Each notice, with a patient and a type that it affects. `origins` gives the patients of each file."""

    @cache
    def in_folder(folder: PurePath) -> set[str]:
        """An export's errors may lie in a folder of their own."""
        found = {one for origin, own in origins().items() if folder in PurePath(origin).parents for one in own}
        return found or (in_folder(folder.parent) if folder != folder.parent else set().union(*origins().values()))

    for entry, reason in reasons.items():
        page = entry.load()
        named = _patients_searched(page)
        subjects = page.get("subjects") or named or re.findall(r"\bPatient/[\w.-]*\w", page.get("text", ""))
        patients = {owners.of(replace(entry, subject=subject)) for subject in subjects} - {""}
        # The missing pages of a search over many patients may be anyone's.
        if not patients or (len(patients) > 1 and not named and "links" in page):
            patients |= in_folder(PurePath(entry.origin).parent)
        if page.get("is_update"):  # the missing changes may be to a chart from an earlier export
            patients = patients.union(*origins().values())
        is_problem = reason == page.get("problem")
        extent = Extent.WITHHELD if is_problem and "is_filtered" in page else Extent.PART
        for name in sorted(_types_affected(page, is_problem)):
            what = "records of any type" if name == EVERY_TYPE else name
            gap = Gap(what, f"{PurePath(entry.origin).name}: {reason}", extent)
            yield from ((entry, patient, name, gap) for patient in sorted(patients))


def _urls(page: Resource) -> str:
    """Those that repeat its search."""
    return " ".join(url for name, url in page.get("links", {}).items() if name in ("self", "first", "next"))


def _patients_searched(page: Resource) -> list[str]:
    return [f"Patient/{one}" for pair in _PATIENT.findall(_urls(page).replace(" ", "&")) for one in pair if one]


def _types_affected(page: Resource, is_problem: bool) -> set[str]:
    """Those that were searched for; or else those that the manifest lists or the server's problem names; or all."""
    urls = _urls(page)
    searched = set() if "_revinclude" in urls else set(_SEARCHED_TYPE.findall(urls))
    told = set(re.findall(r"\w+", page.get("text", ""))) & _TYPES if is_problem else set()
    if "listed" in page:
        told = _BEARS_ON.get(page["listed"], {page["listed"]})
    return (searched or told or {EVERY_TYPE}) & {*_TYPES, EVERY_TYPE}
