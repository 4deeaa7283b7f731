"""Templates as responses."""

from contextvars import ContextVar
from urllib.parse import urlencode

from fastapi.responses import HTMLResponse

from fhirqa.pages import render

IS_SIGNED_IN = ContextVar("is_signed_in", default=False)  # of the request in hand


def link(path: str, **query: object) -> str:
    given = urlencode({key: value for key, value in query.items() if value})
    return f"{path}?{given}" if given else path


def html(template: str, /, **values: object) -> str:
    return render(f"web/templates/{template}.html", link=link, is_signed_in=IS_SIGNED_IN.get(), **values)


def page(template: str, status: int = 200, /, **values: object) -> HTMLResponse:
    return HTMLResponse(html(template, **values), status)
