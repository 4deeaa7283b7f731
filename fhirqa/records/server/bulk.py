"""One job of Bulk Data's $export: starting it, waiting for it, and fetching its files."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx2

from fhirqa.errors import ServerError
from fhirqa.records.fhir.files import Resource, read_resources
from fhirqa.records.fhir.layout import strings, walk
from fhirqa.records.server.client import LIMITS, Client, document, retry_after


@dataclass(frozen=True)
class Job:
    client: Client
    status_url: httpx2.URL
    manifests: list[Resource]  # a long one comes in pages

    @property
    def time(self) -> str:
        """The export holds what had changed by then, on the server's clock."""
        return "".join(strings(self.manifests[0], "transactionTime"))

    def resources(self, section: str, folder: Path, skipped: Counter[str]) -> Iterator[Resource]:
        """Of the files under `output`, `deleted` or `error`. One at a time lies in `folder`."""
        for file in (one for manifest in self.manifests for one in walk(manifest, [section])):
            path = folder / f"{section}.ndjson"
            lines = self._download("".join(strings(file, "url")), path)
            if type(count := file.get("count")) is int and lines < count:
                raise ServerError(f"it counted {count:,} resources in a file and sent {lines:,}")
            yield from (resource for resource, _, _ in read_resources(path, skipped))
            path.unlink()

    def _download(self, link: str, path: Path) -> int:
        """The number of lines."""

        def save(reply: httpx2.Response) -> None:
            if "html" in reply.headers.get("Content-Type", ""):
                raise ServerError("it sent an HTML page, probably to log in")
            with path.open("wb") as file:
                file.writelines(reply.iter_bytes())

        if not link:
            raise ServerError("its manifest lists a file without a URL")
        is_signed = self.manifests[0].get("requiresAccessToken") is not False
        url = self.client.joined(self.status_url, link)
        self.client.request(url, save, {"Accept": "application/fhir+ndjson"}, is_signed=is_signed)
        with path.open("rb") as file:
            return sum(1 for _ in file)


@contextmanager
def exported(client: Client, path: str, since: str = "") -> Iterator[Job]:
    """The finished job. The server is then told that it may drop it, as it is if the wait is given up."""
    url = httpx2.URL(client.url + path, params={"_since": since} if since else None)
    headers = {"Accept": "application/fhir+json", "Prefer": "respond-async"}
    if not (link := client.request(url, lambda reply: reply.headers.get("Content-Location"), headers)):
        raise ServerError("it started no export")
    status_url = client.joined(url, link)
    try:
        yield Job(client, status_url, list(_manifests(client, status_url)))
    finally:
        with suppress(ServerError):
            client.request(status_url, lambda _: None, method="DELETE")


def _manifests(client: Client, status_url: httpx2.URL) -> Iterator[Resource]:
    urls = [status_url]
    for url in urls:
        manifest = _awaited(client, url)
        if not isinstance(manifest.get("output"), list) and "transactionTime" not in manifest:
            raise ServerError("its reply is not an export's manifest")
        yield manifest
        for link in (one for one in walk(manifest, ["link"]) if strings(one, "relation") == ["next"]):
            if (following := client.joined(url, "".join(strings(link, "url")))) in urls or len(urls) > LIMITS["pages"]:
                raise ServerError("the pages of its manifest have no end")
            urls.append(following)


def _awaited(client: Client, url: httpx2.URL) -> Resource:
    def read(reply: httpx2.Response) -> Resource | float:
        return retry_after(reply) if reply.status_code == httpx2.codes.ACCEPTED else document(reply)

    deadline, pause = time.monotonic() + LIMITS["export_hours"] * 3600, LIMITS["first_poll_seconds"]
    while True:
        try:
            result = client.request(url, read, {"Accept": "application/json"})
        except ServerError as error:
            if error.status != httpx2.codes.TOO_MANY_REQUESTS:
                raise
            result = error.retry_after
        if isinstance(result, dict):
            return result
        wait = result if result > 0 else pause
        if time.monotonic() + wait > deadline:
            raise ServerError(f"the export is not ready within {LIMITS['export_hours']} hours")
        time.sleep(wait)
        pause = min(2 * pause, LIMITS["longest_pause_seconds"])
