"""Puts the routes together."""

from asyncio import Lock
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from anyio.to_thread import current_default_thread_limiter
from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse, Response
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from fhirqa.errors import FhirqaError, UsageError
from fhirqa.qa.answer import Answer, Status
from fhirqa.qa.phrasing.records import sentence
from fhirqa.web import api, assets, login, picker
from fhirqa.web.access import Access
from fhirqa.web.annotate import page as annotate
from fhirqa.web.annotate import questions
from fhirqa.web.ask import page as ask
from fhirqa.web.ask import population
from fhirqa.web.conflicts import ConflictError
from fhirqa.web.guard import Guard
from fhirqa.web.hints import Hints
from fhirqa.web.rendering import page
from fhirqa.web.review import mappings, pairs
from fhirqa.web.served import Site

MAX_BODY = 512 * 1024
_THREADS = 500  # each request that waits for a FHIR server holds one


@asynccontextmanager
async def _with_threads(app: FastAPI) -> AsyncIterator[None]:
    current_default_thread_limiter().total_tokens = _THREADS
    yield


class _InTurn:
    """For the routes that share one file's rows, and a mapper, in memory. They ask no server."""

    def __init__(self) -> None:
        self._lock = Lock()

    async def __call__(self) -> AsyncIterator[None]:
        async with self._lock:
            yield


def create_app(site: Site, access: Access) -> FastAPI:
    app = FastAPI(
        title="fhirqa",
        description="Ask a FHIR chart a question. The answers are those of the command line.",
        version="1",
        docs_url=None,  # FastAPI's own pages load their scripts from the network
        redoc_url=None,
        lifespan=_with_threads,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        middleware=[Middleware(Guard, access), Middleware(RequestBodyLimitMiddleware, MAX_BODY), Middleware(Hints)],
        exception_handlers=dict.fromkeys((FhirqaError, RequestValidationError, HTTPException), _failure),
    )
    app.state.site, app.state.access = site, access
    app.include_router(api.router)
    for module in (ask, population, picker, annotate, questions, login, assets):
        app.include_router(module.router, include_in_schema=False)
    for module in (pairs, mappings):
        app.include_router(module.router, include_in_schema=False, dependencies=[Depends(_InTurn(), scope="function")])
    return app


async def _failure(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            status, text = error.status_code, error.detail
        case RequestValidationError():
            places = ((".".join(map(str, one["loc"][1:] or one["loc"])), one["msg"]) for one in error.errors()[:5])
            status, text = 400, "; ".join(f"{place}: {cause}" for place, cause in places)
        case _:
            known = ((ConflictError, 409), (UsageError, 400))
            status, text = next((code for kind, code in known if isinstance(error, kind)), 422), str(error)
    if request.url.path.startswith("/api/"):
        return JSONResponse(Answer(Status.ERROR, text).to_json(), status)
    if "text/html" in request.headers.get("accept", ""):
        return page("failure", status, text=sentence(text))
    return PlainTextResponse(sentence(text), status)
