"""The lines of a batch file."""

from dataclasses import dataclass

import orjson

from fhirqa.errors import DataError

_KEYS = ("patient", "now", "follows")


@dataclass(frozen=True, slots=True)
class Request:
    question: str
    patient: str | None
    now: str | None
    id: str | int | None
    follows: bool


def read_request(line: str) -> Request:
    try:
        fields = orjson.loads(line)
    except orjson.JSONDecodeError as error:
        raise DataError(f"not valid JSON ({error.msg}); a batch has one JSON object on each line") from None
    if not isinstance(fields, dict) or not isinstance(fields.get("question"), str):
        raise DataError('no "question" text; a line looks like {"question": "What is her A1c?", "patient": "123"}')
    for key in ("patient", "now"):
        if type(fields.get(key)) not in (str, int, type(None)):
            raise DataError(f'"{key}" must be text, not {_shown(fields[key])}')
    # Ignored, a misspelt key would have the question answered for the wrong patient or day.
    if misspelt := [key for key in fields if key.strip().lower() in _KEYS and key not in _KEYS]:
        raise DataError(f'the key "{misspelt[0]}" must be written "{misspelt[0].strip().lower()}"')
    patient, now = (None if fields.get(key) in (None, "") else str(fields[key]) for key in ("patient", "now"))
    if fields.get("follows") not in (True, False, None):
        raise DataError(f'"follows" must be true or false, not {_shown(fields["follows"])}')
    return Request(fields["question"], patient, now, fields.get("id"), bool(fields.get("follows")))


def _shown(value: object) -> str:
    return "a list" if isinstance(value, list) else "an object" if isinstance(value, dict) else str(value).lower()
