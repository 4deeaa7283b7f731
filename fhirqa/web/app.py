"""Puts the routes together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from anyio.to_thread import current_default_thread_limiter
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse, Response
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from fhirqa.errors import FhirqaError, UsageError
from fhirqa.qa.answer import Answer, Status
from fhirqa.qa.phrasing.records import sentence
from fhirqa.web import api, assets, login
from fhirqa.web.access import Access
from fhirqa.web.annotate import page as annotate
from fhirqa.web.annotate import questions
from fhirqa.web.ask import page as ask
from fhirqa.web.conflicts import ConflictError
from fhirqa.web.guard import Guard
from fhirqa.web.rendering import page
from fhirqa.web.review import mappings, pairs
from fhirqa.web.served import Site

MAX_BODY = 512 * 1024


@asynccontextmanager
async def _in_turn(app: FastAPI) -> AsyncIterator[None]:
    # The stemmer, the store and the mapper are not for several threads at once, and more threads are no faster.
    current_default_thread_limiter().total_tokens = 1
    yield


def create_app(site: Site, access: Access) -> FastAPI:
    app = FastAPI(
        title="fhirqa",
        description="Ask a FHIR chart a question. The answers are those of the command line.",
        version="1",
        docs_url=None,  # FastAPI's own pages load their scripts from the network
        redoc_url=None,
        lifespan=_in_turn,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        middleware=[Middleware(Guard, access), Middleware(RequestBodyLimitMiddleware, MAX_BODY)],
        exception_handlers=dict.fromkeys((FhirqaError, RequestValidationError, HTTPException), _failure),
    )
    app.state.site, app.state.access = site, access
    app.include_router(api.router)
    for module in (ask, annotate, questions, pairs, mappings, login, assets):
        app.include_router(module.router, include_in_schema=False)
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
