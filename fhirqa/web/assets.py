"""The style sheets and scripts."""

from importlib.resources import files

from fastapi import APIRouter, HTTPException
from fastapi.responses import Response

from fhirqa.package_data import read_text

router = APIRouter()
_OWN = (one.name for one in files("fhirqa").joinpath("web/static").iterdir() if one.name.endswith((".css", ".js")))
_PATHS = {"base.css": "pages/base.css"} | {name: f"web/static/{name}" for name in _OWN}


@router.get("/static/{name}")
async def asset(name: str) -> Response:
    if name not in _PATHS:
        raise HTTPException(404)
    return Response(read_text(_PATHS[name]), media_type="text/css" if name.endswith(".css") else "text/javascript")
