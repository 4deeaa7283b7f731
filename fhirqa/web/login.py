"""Trades the access token for a cookie."""

from typing import Annotated

from fastapi import APIRouter, Form, Request
from fastapi.responses import RedirectResponse, Response

from fhirqa.web.guard import SESSION_COOKIE
from fhirqa.web.rendering import page

router = APIRouter()


@router.get("/login")
def login_page() -> Response:
    return page("login", is_wrong=False)


@router.post("/login")
def log_in(request: Request, token: Annotated[str, Form()] = "") -> Response:
    access = request.app.state.access
    if not access.is_token(token):
        return page("login", 401, is_wrong=True)
    response = RedirectResponse("/", 303)
    is_https = request.headers.get("origin", request.url.scheme).startswith("https")  # also behind a proxy
    response.set_cookie(SESSION_COOKIE, access.session, httponly=True, samesite="lax", secure=is_https)
    return response
