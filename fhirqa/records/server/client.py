"""Requests to one FHIR server. Nothing is ever sent to another origin, but for signing in."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import httpx2
import orjson
from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_attempt

from fhirqa.errors import ServerError, UsageError
from fhirqa.package_data import read_toml
from fhirqa.records.fhir.files import Resource
from fhirqa.records.fhir.layout import strings, walk
from fhirqa.records.server.credentials import Credentials
from fhirqa.records.server.tokens import Tokens, check_private

RULES = read_toml("records/data/servers.toml")
LIMITS = RULES["limits"]
Query = Sequence[tuple[str, str]]
_Result = TypeVar("_Result")

_HEADERS = {"Accept": "application/fhir+json, application/json+fhir;q=0.9, application/json;q=0.8"}
_REASONS = {
    401: "not signed in, or the token has expired; set FHIRQA_TOKEN",
    403: "forbidden",
    404: "not found",
    429: "too many requests",
}


class OtherOriginError(ServerError):
    """A link or a redirect leads away from the server."""


def escaped(value: str) -> str:
    """A search value in which no character is an operator."""
    return value.translate({ord(mark): "\\" + mark for mark in "\\$,|"})


def _pause(attempt: RetryCallState) -> float:
    error = attempt.outcome and attempt.outcome.exception()
    backoff: float = LIMITS["first_pause_seconds"] * 2 ** (attempt.attempt_number - 1)
    return max(error.retry_after if isinstance(error, ServerError) else 0, backoff)


def _is_worth_retrying(error: BaseException) -> bool:
    return (
        isinstance(error, ServerError) and error.is_temporary and error.retry_after <= LIMITS["longest_pause_seconds"]
    )


def retry_after(reply: httpx2.Response) -> float:
    header = reply.headers.get("Retry-After", "")
    try:
        return (
            int(header) if header.isdecimal() else (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds()
        )
    except (ValueError, TypeError):
        return 0


def _origin(url: httpx2.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}"


class Client:
    def __init__(self, url: str, credentials: Credentials) -> None:
        try:
            self._base = httpx2.URL(url.strip().rstrip("/").removesuffix("/metadata") + "/")
        except httpx2.InvalidURL as error:
            raise UsageError(f"the server's URL is not valid ({error})") from None
        if self._base.userinfo or self._base.query or self._base.fragment or not self._base.host:
            raise UsageError(
                "give the server's base URL alone, such as https://host/fhir; a token goes in FHIRQA_TOKEN"
            )
        if credentials != Credentials():
            check_private(self._base)
        self.url = str(self._base).rstrip("/")
        self._origins = {_origin(self._base)}
        unlimited = httpx2.Limits(
            max_connections=None, max_keepalive_connections=20
        )  # stalled charts would fill a pool
        self._http = httpx2.Client(headers=_HEADERS, timeout=LIMITS["timeout_seconds"], limits=unlimited)
        self._tokens = Tokens(credentials, self._smart_configuration, LIMITS["timeout_seconds"])

    def allow(self, url: str) -> None:
        """Lets links lead to this other origin too. It gets no token."""
        try:
            self._origins.add(_origin(httpx2.URL(url)))
        except httpx2.InvalidURL as error:
            raise UsageError(f"{url} is not a valid URL ({error})") from None

    def read(self, path: str, *expected_types: str) -> Resource:
        return self._resource(self._base.join(path), expected_types)

    def search(self, resource_type: str, query: Query) -> Iterator[Resource]:
        """Every match, page by page, with any OperationOutcome that says some may be withheld.

        Raises ServerError unless the server has given all that it will.
        """
        url = self._base.join(resource_type).copy_with(params=[*query, ("_count", str(LIMITS["page_size"]))])
        visited, matches, total, outcomes = {url}, set[str](), 0, 0
        while True:
            page = self._page(url, is_first=len(visited) == 1)
            total = page["total"] if type(page.get("total")) is int else total
            for resource in walk(page, ["entry.resource"]):
                kind = isinstance(resource, dict) and resource.get("resourceType")
                if kind == "OperationOutcome":
                    outcomes = 1  # some servers count it in the total
                    if _says_withheld(resource, is_first=len(visited) == 1):
                        yield resource
                elif kind == resource_type:
                    matches.add(str(resource.get("id") or len(matches)))
                    yield resource
            following = self._next_url(page, url)
            if following in visited and not (total and len(matches) >= total):
                raise ServerError("its pages go round in a circle")
            if following is None or following in visited:
                break
            # A search for one patient that never ends has been taken for a search for all.
            if len(visited) >= LIMITS["pages" if query else "pages_of_an_export"]:
                raise ServerError(f"it has more than {len(visited):,} pages")
            visited.add(url := following)
        if len(matches) + outcomes < total:
            raise ServerError(f"it counted {total:,} and sent {len(matches):,}", may_pass=True)

    def _next_url(self, page: Resource, url: httpx2.URL) -> httpx2.URL | None:
        links = [link for link in walk(page, ["link"]) if strings(link, "relation") == ["next"]]
        return next((self.joined(url, one) for link in links for one in strings(link, "url")), None)

    def _page(self, url: httpx2.URL, is_first: bool) -> Resource:
        try:
            return self._resource(url, ("Bundle",))
        except ServerError as error:
            if is_first:
                raise
            raise ServerError(f"a later page failed: {error}", may_pass=True) from None

    def joined(self, url: httpx2.URL, link: str) -> httpx2.URL:
        try:
            joined = url.join(link)
        except httpx2.InvalidURL:
            raise ServerError("it gave a link that is not a URL") from None
        if joined.userinfo or _origin(joined) not in self._origins:
            raise OtherOriginError(f"it pointed to another origin, {_origin(joined)}, which is not followed")
        return joined

    def _smart_configuration(self) -> Any:
        try:
            return self.request(self._base.join(".well-known/smart-configuration"), document, is_signed=False)
        except ServerError as error:
            raise ServerError(f"its SMART configuration cannot be read: {error}", may_pass=error.may_pass) from None

    def _resource(self, url: httpx2.URL, expected_types: tuple[str, ...]) -> Resource:
        resource = self.request(url, document)
        if resource.get("resourceType") not in expected_types:
            raise ServerError(
                f"it sent {str(resource.get('resourceType', 'other JSON'))[:40]}, not a {expected_types[0]}"
            )
        return resource

    def request(
        self,
        url: httpx2.URL,
        read: Callable[[httpx2.Response], _Result],
        headers: Mapping[str, str] | None = None,
        method: str = "GET",
        is_signed: bool = True,
    ) -> _Result:
        """What `read` makes of a successful reply. Passing failures are retried, and a refused token is renewed."""
        attempts = stop_after_attempt(LIMITS["attempts"])
        retrying = Retrying(stop=attempts, wait=_pause, retry=retry_if_exception(_is_worth_retrying), reraise=True)
        send: Callable[[str], _Result] = retrying.wraps(
            lambda token: self._send(method, url, headers or {}, token, read)
        )
        token = self._tokens.get() if is_signed else ""
        try:
            return send(token)
        except ServerError as error:
            is_refused = is_signed and error.status == httpx2.codes.UNAUTHORIZED
            if not is_refused or (renewed := self._tokens.get(refused=token)) == token:
                raise
            return send(renewed)

    def _send(
        self,
        method: str,
        url: httpx2.URL,
        headers: Mapping[str, str],
        token: str,
        read: Callable[[httpx2.Response], _Result],
    ) -> _Result:
        for _ in range(LIMITS["redirects"]):
            signature = {"Authorization": f"Bearer {token}"} if token and _origin(url) == _origin(self._base) else {}
            try:
                with self._http.stream(method, url, headers={**headers, **signature}) as reply:
                    if not reply.has_redirect_location:
                        _check_status(reply)
                        return read(reply)
                    url = self.joined(url, reply.headers["Location"])
            except httpx2.TimeoutException:
                raise ServerError(f"no reply in {LIMITS['timeout_seconds']} seconds", is_temporary=True) from None
            except httpx2.HTTPError as error:
                cause = error if isinstance(error, httpx2.ConnectError) else type(error).__name__
                raise ServerError(f"the connection failed ({cause})", is_temporary=True) from None
        raise ServerError("it redirects without end")


def _check_status(reply: httpx2.Response) -> None:
    """The body is never quoted in an error: it may hold patient data or the token."""
    status = reply.status_code
    if not reply.is_success:
        raise ServerError(
            f"HTTP {status}, {_REASONS.get(status) or httpx2.codes.get_reason_phrase(status).lower()}",
            status=status,
            may_pass=status == httpx2.codes.UNAUTHORIZED,
            is_temporary=status in RULES["statuses"]["temporary"],
            retry_after=retry_after(reply),
        )


def document(reply: httpx2.Response) -> Resource:
    body = bytearray()
    for chunk in reply.iter_bytes():
        body += chunk
        if len(body) > LIMITS["reply_megabytes"] << 20:
            raise ServerError(f"a reply is larger than {LIMITS['reply_megabytes']} MB")
    try:
        if isinstance(content := orjson.loads(body.removeprefix(b"\xef\xbb\xbf")), dict):
            return content
    except orjson.JSONDecodeError:
        pass
    is_html = "html" in reply.headers.get("Content-Type", "") or b"<html" in body[:500].lower()
    raise ServerError(
        "it sent an HTML page, probably to log in" if is_html else "its reply is not FHIR JSON", may_pass=True
    )


def _says_withheld(outcome: Resource, is_first: bool) -> bool:
    """Raises ServerError where it says worse."""
    rules, is_withheld = RULES["outcomes"], False
    for issue in walk(outcome, ["issue"]):
        severity, code = ("".join(strings(issue, key))[:40] for key in ("severity", "code"))
        is_error = severity in ("error", "fatal")
        if is_error and is_first and code in rules["too_wide"]:
            raise ServerError("it wants another search parameter", status=httpx2.codes.BAD_REQUEST)
        if not is_error and {code, *strings(issue, "details.coding.code")} & set(rules["withheld"]):
            is_withheld = True
        elif is_error or code in rules["incomplete"]:
            raise ServerError(f"it reported that results are missing ({severity}: {code})", may_pass=True)
    return is_withheld
