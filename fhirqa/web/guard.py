"""What every request must pass, and what every response carries."""

import logging
import traceback
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fhirqa.web.access import Access
from fhirqa.web.rendering import IS_SIGNED_IN, link

SESSION_COOKIE = "fhirqa_session"
_LONGEST_URL = 8192
_FRAMES_LOGGED = 12
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        try:
            request = Request(scope)
            IS_SIGNED_IN.set(self._access.is_session(request.cookies.get(SESSION_COOKIE, "")))
            await (self._refusal(request) or self._app)(scope, receive, with_headers)
        except Exception as error:
            # An exception's message may quote a chart or a question, so only its place is logged.
            place = "".join(traceback.format_tb(error.__traceback__, limit=-_FRAMES_LOGGED))
            logging.getLogger(__name__).error("%s%s", place, type(error).__name__)
            failure = PlainTextResponse("This is a fault in fhirqa; the server's log shows where.", 500)
            await failure(scope, receive, with_headers)

    def _refusal(self, request: Request) -> Response | None:
        headers, path = request.headers, request.scope["path"]
        if len(path) + len(request.scope["query_string"]) > _LONGEST_URL:
            return PlainTextResponse("The address is too long.", 414)
        if not self._access.knows(headers.get("host", "")):
            return PlainTextResponse("This host name is not allowed; name it with --allow-host.", 400)
        if _is_foreign(request):
            return PlainTextResponse("Requests from other sites' pages are refused.", 403)
        is_public = path in ("/login", "/logout") or path.startswith("/static/")
        if is_public or IS_SIGNED_IN.get() or self._access.admits(headers.get("authorization", "")):
            return None
        if "text/html" in headers.get("accept", ""):
            return RedirectResponse(link("/login", then=_address_of(request)), 303)
        if "sec-fetch-site" in headers:  # from a page's script
            return PlainTextResponse("You are signed out. Sign in again, in another tab to keep what is typed.", 401)
        return PlainTextResponse("The access token is missing or wrong.", 401, {"WWW-Authenticate": "Bearer"})


def _address_of(request: Request) -> str:
    """The page to come back to, if it is not the first."""
    address = f"{request.url.path}?{request.url.query}".removesuffix("?")
    return address if request.method == "GET" and address != "/" else ""


def _is_foreign(request: Request) -> bool:
    """Another site may link here, and do nothing else."""
    headers = request.headers
    if "origin" in headers:
        try:
            return urlsplit(headers["origin"]).netloc.lower() != headers["host"].lower()
        except ValueError:
            return True
    is_link = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
    return headers.get("sec-fetch-site") in ("cross-site", "same-site") and not is_link
