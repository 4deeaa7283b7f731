"""Has each request's messages name the controls that its sender has."""

from starlette.types import ASGIApp, Receive, Scope, Send

from fhirqa.controls import Controls, using_controls

_API = Controls(
    now="`now`", patient="`patient`", listing="/api/patients", cohort="`question`", of_everyone="with no `patient`"
)
_PAGES = Controls(
    now="“As of”",
    patient="“Find a patient”",
    listing="“Find a patient”",
    cohort="the question at the top",
    of_everyone="on the Population page",
)


class Hints:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with using_controls(_API if scope.get("path", "").startswith("/api/") else _PAGES):
            await self._app(scope, receive, send)
