"""A FHIR server as a source of charts."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import islice
from urllib.parse import unquote

from fhirqa.controls import controls
from fhirqa.errors import DataError, ServerError, UsageError
from fhirqa.records.fhir.entries import BY_IDENTIFIER, RESTFUL, TYPES_READ, Entry, entries_of
from fhirqa.records.fhir.files import Resource
from fhirqa.records.fhir.layout import TABLE, strings, walk
from fhirqa.records.fhir.people import Owners, name_words
from fhirqa.records.fhir.source import Found, Missing, Progress, Source
from fhirqa.records.model.chart import Extent, Gap
from fhirqa.records.server.client import LIMITS, RULES, Client, Query, escaped
from fhirqa.records.server.credentials import Credentials
from fhirqa.records.server.searches import PatientSearch, concurrently

_ID = re.compile(r"(?!\.+$)[A-Za-z0-9._~-]+")  # wider than FHIR's, as some servers' ids are
_EXPORT = re.compile(r"(?P<base>.+?)(?:(?P<level>/Patient|/Group/[\w.-]+)(?:/\$export)?|/\$export)/?")
_TOO_WIDE, _NO_SUCH = RULES["statuses"]["too_wide"], RULES["statuses"]["no_such"]
_TYPES = RULES["types"]
_ENOUGH_TO_CHOOSE_FROM = 11
_UNAUTHORIZED, _FORBIDDEN = 401, 403


class Server(Source):
    can_list = False

    def __init__(self, url: str, credentials: Credentials) -> None:
        export = _EXPORT.fullmatch(url.strip().replace("%24", "$"))
        # A shell drops an unquoted $export, so the level alone means the same.
        self.export_path = f"{export['level'] or ''}/$export" if export else ""
        self.client = Client(export["base"] if export else url, credentials)
        self.url = self.client.url
        self.skipped = Counter()
        self._people: dict[str, list[Entry]] = {}
        self._linked: dict[str, set[str]] = {}
        self._shared: dict[str, list[Entry]] = {}
        # Before Python 3.12, all instances wait for one that is working out a cached_property.
        self._capabilities, self._first_page = cache(self._read_capabilities), cache(self._read_first_page)

    def _read_capabilities(self) -> tuple[str, set[str]]:
        """The first digit of its FHIR version, and the types that it lists."""
        try:
            statement = self.client.read("metadata", "CapabilityStatement", "Conformance")
        except ServerError as error:
            raise DataError(f"{self.url}: cannot be read as a FHIR server: {error}") from None
        own = [rest for rest in walk(statement, ["rest"]) if strings(rest, "mode") != ["client"]]
        version = "".join(strings(statement, "fhirVersion"))[:1] or "4"
        return version, {name for rest in own for name in strings(rest, "resource.type")}

    def may_have(self, resource_type: str) -> bool:
        """Servers often serve types that they do not list, so any type of their version is tried."""
        version, listed = self._capabilities()
        return resource_type in listed or version in RULES["versions"].get(resource_type, version)

    def lacks(self, resource_type: str, error: ServerError) -> bool:
        listed = self._capabilities()[1]
        return bool(listed) and resource_type not in listed and error.status in RULES["statuses"]["unknown_type"]

    def search(self, resource_type: str, query: Query = ()) -> Iterator[Entry]:
        return (one for one in self.search_with_warnings(resource_type, query) if one.type == resource_type)

    def search_with_warnings(self, resource_type: str, query: Query = ()) -> Iterator[Entry]:
        """An OperationOutcome among them says that some may be withheld."""
        return self._entries(self.client.search(resource_type, query))

    def _entries(self, resources: Iterable[Resource]) -> Iterator[Entry]:
        # No fullUrl is kept: behind a proxy, a server's idea of its own address is often wrong.
        return entries_of((resource, "", self.url) for resource in resources)

    def _read(self, resource_type: str, own_id: str) -> list[Entry]:
        if not _ID.fullmatch(own_id):
            return []
        try:
            resource = self.client.read(f"{resource_type}/{own_id}", resource_type)
        except ServerError as error:
            if error.status in _NO_SUCH:
                return []
            raise
        return [entry for entry in self._entries([resource]) if entry.id == own_id]

    def at_hand(self, progress: Progress) -> Source:
        from fhirqa.records.store.loading import snapshot

        self._check_is_no_export()
        return snapshot(self, progress)

    def _check_is_no_export(self) -> None:
        if self.export_path:
            raise UsageError("an export is read by `qa load`; to ask the server, give its base URL")

    def people(self, who: str | None = None) -> dict[str, list[Entry]]:
        self._check_is_no_export()
        if who in self._people:
            return {who: self._people[who]}
        self.may_have("Patient")  # a URL that is no FHIR server should say so, not that it lacks the patient
        try:
            found = (
                self._find(who)
                if who
                else islice(self.search("Patient"), None if who is None else _ENOUGH_TO_CHOOSE_FROM)
            )
            people = {entry.id: [entry] for entry in found}
        except ServerError as error:
            fix = "" if who or error.may_pass else f"; use {controls().patient}, or load its Group/ID/$export"
            raise DataError(
                f"{self.url}: patients cannot be {'looked up' if who else 'listed'}: {error}{fix}"
            ) from None
        self._people |= people
        return people

    def candidates(self, typed: str, most: int) -> dict[str, list[Entry]]:
        """FHIR finds only whole ids and identifiers, and the starts of names, so the first page is searched too."""
        self._check_is_no_export()
        self.may_have("Patient")
        try:
            found = [*self._first_page(), *(self._find(typed, most) if typed else ())]
        except ServerError as error:
            raise DataError(f"{self.url}: patients cannot be looked up: {error}") from None
        return {entry.id: [entry] for entry in found}

    def _read_first_page(self) -> list[Entry]:
        try:
            return list(islice(self.search("Patient"), LIMITS["page_size"]))
        except ServerError as error:
            if error.status in _TOO_WIDE:
                return []
            raise

    def identified(self, value: str) -> set[str]:
        try:
            found = list(islice(self.search("Patient", [("identifier", escaped(value))]), _ENOUGH_TO_CHOOSE_FROM))
        except ServerError:  # where identifiers cannot be searched for, nobody is asking by one
            return set()
        return {entry.id for entry in found if value in strings(entry.load(), "identifier.value")}

    def linked_to(self, patient: str) -> set[str]:
        """After a merge, often only the old Patient names the other."""
        if patient in self._people and patient not in self._linked:
            try:
                found = list(islice(self.search("Patient", [("link", f"Patient/{patient}")]), _ENOUGH_TO_CHOOSE_FROM))
            except ServerError:  # many servers have no such search
                found = []
            self._linked[patient] = {entry.id for entry in found if strings(entry.load(), "link.type")}
        return self._linked.get(patient, set())

    def _find(self, who: str, most: int | None = None) -> list[Entry]:
        """A server that ignores a parameter sends other patients too; the caller chooses among them."""
        attempts: list[Callable[[], Iterable[Entry]]] = [
            partial(self._read, "Patient", who),
            lambda: (
                one
                for one in self.search("Patient", [("identifier", escaped(who))])
                if who in strings(one.load(), "identifier.value")
            ),
            lambda: (
                self.search("Patient", [("name", word) for word in sorted(name_words(who))]) if name_words(who) else ()
            ),
        ]
        refusals = []
        for attempt in attempts:
            try:
                if found := list(islice(attempt(), most)):
                    return found
            except ServerError as error:
                if error.status not in _TOO_WIDE:
                    raise
                refusals.append(error)
        if refusals and (refusals[0].status == _FORBIDDEN or len(refusals) == len(attempts)):
            raise refusals[0]
        return []

    def records(self, patient: str, types: set[str]) -> Found:
        found = Found()
        wanted = sorted(filter(self.may_have, types))
        for name, (entries, gap) in zip(wanted, concurrently(partial(self._of_type, patient), wanted), strict=True):
            found.entries += entries
            found.gaps |= {name: gap} if gap else {}
        return found

    def _of_type(self, patient: str, name: str) -> tuple[list[Entry], Gap | None]:
        try:
            resources, gap = PatientSearch(self.client, patient, name).run()
            return self._own(patient, list(self._entries(resources))), gap
        except ServerError as error:
            if self.lacks(name, error):
                return [], Gap(name, "the server does not offer it", Extent.NOT_OFFERED)
            is_secondary = name in _TYPES["secondary"] and error.status in _TOO_WIDE
            return [], Gap(name, str(error), Extent.WITHHELD if is_secondary else Extent.ALL, error.may_pass)

    def _own(self, patient: str, entries: list[Entry]) -> list[Entry]:
        """A server may ignore `patient`, so each record's subject is checked."""
        addressed = {one.subject for one in entries if one.type == "Goal" and "Condition/" in one.subject}
        conditions = [one for target in addressed for one in self.follow(target)]
        owners = Owners([*self.people(patient)[patient], *conditions])
        own = [entry for entry in entries if owners.of(entry) == patient]
        self.skipped.update("record of another patient, or of none" for _ in range(len(entries) - len(own)))
        return own

    def referenced(self, patient: str, missing: Missing) -> Found:
        found, owners = Found(), Owners(self.people(patient)[patient])

        def fetch(target: str) -> None:
            try:
                found.entries.extend(one for one in self.follow(target) if not one.subject or owners.of(one) == patient)
            except ServerError as error:
                name = (RESTFUL.fullmatch(target) or ["", "", target.partition("?")[0]])[2]
                found.gaps[target] = Gap(name, str(error), _extent(name, error), error.may_pass)

        concurrently(fetch, sorted({target for target, _ in missing}))
        return found

    def binaries(self, holders: Iterable[Entry]) -> list[Entry]:
        """Those that the attachments of these resources point to. One that is refused will be an unread note."""

        def fetch(url: str) -> list[Entry]:
            try:
                return self.follow(url)
            except ServerError as error:
                if error.is_temporary or error.status == _UNAUTHORIZED:
                    raise DataError(f"{self.url}: a Binary could not be read: {error}") from None
                return []

        attachments = (one for entry in holders for one in walk(entry.load(), TABLE["documents"]["attachments"]))
        urls = {
            url for one in attachments if not strings(one, "data") for url in strings(one, "url") if "Binary/" in url
        }
        return [entry for found in concurrently(fetch, sorted(urls)) for entry in found]

    def follow(self, target: str) -> list[Entry]:
        if target in self._shared:
            return self._shared[target]
        entries: list[Entry] = []
        if (restful := RESTFUL.fullmatch(target)) and restful[2] in TYPES_READ:
            if restful[1] not in (None, self.url):
                raise ServerError("it is on another server, which is not asked")
            entries = self._read(restful[2], restful[3])
        elif (conditional := BY_IDENTIFIER.fullmatch(unquote(target))) and conditional[1] in TYPES_READ:
            token = "|".join(escaped(part) for part in conditional.groups()[1:] if part)
            entries = list(self.search(conditional[1], [("identifier", token)]))
        if not any(entry.subject or entry.type == "Binary" for entry in entries):
            self._shared[target] = entries
        return entries


def _extent(name: str, error: ServerError) -> Extent:
    """Of the loss of one resource that another refers to."""
    if name not in _TYPES["essential"] and error.status != _UNAUTHORIZED:
        return Extent.DETAILS
    return Extent.ALL if name == "Observation" or error.may_pass else Extent.SOME
