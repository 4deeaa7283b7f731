"""The name that a person gives. It attributes work, and grants nothing."""

from typing import Annotated
from urllib.parse import unquote

from fastapi import Cookie, Depends

from fhirqa.errors import UsageError


async def _author(fhirqa_author: Annotated[str, Cookie()] = "") -> str:
    return " ".join(unquote(fhirqa_author).split())[:80]


Author = Annotated[str, Depends(_author)]  # empty until one is given


async def _signer(author: Author) -> str:
    if not author:
        raise UsageError("nothing was saved; give your name, at the top of the page")
    return author


Signer = Annotated[str, Depends(_signer)]  # for whatever is saved
