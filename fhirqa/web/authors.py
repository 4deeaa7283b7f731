"""The name that a person gives. It attributes work, and grants nothing."""

from typing import Annotated
from urllib.parse import unquote

from fastapi import Cookie, Depends

from fhirqa.web.served import Served


async def _author(site: Served, fhirqa_author: Annotated[str, Cookie()] = "") -> str:
    return " ".join(unquote(fhirqa_author).split())[:80] or site.author


Author = Annotated[str, Depends(_author)]
