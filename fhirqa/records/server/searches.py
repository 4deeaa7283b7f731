"""One patient's resources of one type, from servers that may demand more parameters than `patient`."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations, product
from typing import TypeVar

from fhirqa.errors import ServerError
from fhirqa.records.fhir.files import Resource
from fhirqa.records.fhir.layout import strings, walk
from fhirqa.records.model.chart import Extent, Gap
from fhirqa.records.server.client import LIMITS, RULES, Client, Query, escaped

SUPPRESSED = "the server warns of this"
_Replies = dict[Query, list[Resource] | None]  # None where the search was refused
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def concurrently(function: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
    with ThreadPoolExecutor(LIMITS["concurrent_requests"]) as pool:
        return list(pool.map(function, items))


class PatientSearch:
    def __init__(self, client: Client, patient: str, name: str) -> None:
        self._client, self._patient, self._name = client, patient, name
        self._demands: dict[str, dict[str, list[str]]] = RULES["demands"].get(name, {})

    def run(self) -> tuple[list[Resource], Gap | None]:
        """Raises the server's first refusal if it accepts no search."""
        gap = None
        try:
            found = self._search(())
        except ServerError as error:
            if error.status not in RULES["statuses"]["too_wide"] or not (
                ways := self._narrowed(1) or self._narrowed(2)
            ):
                raise
            gap, found = self._gap(ways[-1]), [one for way in ways for reply in way.values() for one in reply or ()]
            if gap and self._name == "Observation":
                found += self._by_code(found)
            found = list({(one["resourceType"], one.get("id") or id(one)): one for one in found}.values())
        own = [one for one in found if one["resourceType"] == self._name]
        return own, gap or (Gap(self._name, SUPPRESSED, Extent.WITHHELD) if len(own) < len(found) else None)

    def _search(self, query: Query) -> list[Resource]:
        return list(self._client.search(self._name, [("patient", self._patient), *query]))

    def _try(self, queries: Iterable[Query]) -> _Replies:
        def unless_refused(query: Query) -> tuple[Query, list[Resource] | None]:
            try:
                return query, self._search(query)
            except ServerError as error:
                if error.status not in RULES["statuses"]["too_wide"]:
                    raise
                return query, None

        return dict(concurrently(unless_refused, queries))

    def _narrowed(self, size: int) -> list[_Replies]:
        """By each set of so many parameters that the server accepts, until one gives everything."""
        ways = []
        for names in combinations(self._demands, size):
            if replies := self._by(names):
                ways.append(replies)
                if not self._gap(replies):
                    break
        return ways

    def _by(self, names: tuple[str, ...]) -> _Replies:
        """With their values in a list, or else one by one. Empty if the server accepts neither."""
        each = [[(name, value) for values in self._demands[name].values() for value in values] for name in names]
        # Servers grant access by category, and may refuse a whole list for one of them.
        listed = [
            own if name == "category" else [(name, ",".join(value for _, value in own))]
            for name, own in zip(names, each, strict=True)
        ]
        if _is_accepted(replies := self._try(product(*listed))):
            return replies
        first, *others = product(*each)
        replies = self._try([first] if listed != each else [])
        return replies | self._try(others) if _is_accepted(replies) else {}

    def _gap(self, replies: _Replies) -> Gap | None:
        names = {name for query in replies for name, _ in query}
        for query, reply in replies.items():
            if reply is None and not any(value in self._demands[name].get("rare", ()) for name, value in query):
                refused = " and ".join(f"{name} {value}" for name, value in query)
                return Gap(self._name, f"the server refuses those with {refused}", Extent.SOME)
        # Every resource has a status and an intent, but not a category or a clinical status.
        if optional := sorted(names & {"category", "clinical-status"}):
            return Gap(self._name, f"the server gives them only by {optional[0]}", Extent.WITHHELD)
        return None

    def _by_code(self, found: list[Resource]) -> list[Resource]:
        """Some records with a code that was found may be filed under another category, or none."""
        codes = sorted(
            {
                "|".join(escaped("".join(strings(coding, key))) for key in ("system", "code"))
                for resource in found
                for coding in walk(resource, ["code.coding"])
                if strings(coding, "code")
            }
        )
        size = LIMITS["codes_in_a_search"]
        replies = self._try((("code", ",".join(codes[at : at + size])),) for at in range(0, len(codes), size))
        return [one for reply in replies.values() for one in reply or ()]


def _is_accepted(replies: _Replies) -> bool:
    return any(reply is not None for reply in replies.values())
