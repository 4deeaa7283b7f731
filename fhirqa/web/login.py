"""Trades the access token for a cookie, and takes that back."""

import re
from typing import Annotated

from fastapi import APIRouter, Form, Request
from fastapi.responses import RedirectResponse, Response

from fhirqa.web.guard import SESSION_COOKIE
from fhirqa.web.rendering import page

router = APIRouter()
Field = Annotated[str, Form()]
_OWN_PAGE = re.compile(r"/(?:[a-z][a-z/]*)?(?:\?[!-~]*)?")


@router.get("/login")
def login_page(then: str = "") -> Response:
    return page("login", is_wrong=False, then=then)


@router.post("/login")
def log_in(request: Request, token: Field = "", then: Field = "") -> Response:
    """`then` is the page that was asked for."""
    access = request.app.state.access
    if not access.is_token(token):
        return page("login", 401, is_wrong=True, then=then)
    response = RedirectResponse(then if _OWN_PAGE.fullmatch(then) else "/", 303)
    is_https = request.headers.get("origin", request.url.scheme).startswith("https")  # also behind a proxy
    response.set_cookie(SESSION_COOKIE, access.start_session(), httponly=True, samesite="lax", secure=is_https)
    return response


@router.post("/logout")
def log_out(request: Request) -> Response:
    request.app.state.access.end_session(request.cookies.get(SESSION_COOKIE, ""))
    response = RedirectResponse("/login", 303, {"Clear-Site-Data": '"storage"'})
    response.delete_cookie(SESSION_COOKIE)
    return response
