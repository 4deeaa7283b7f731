"""What messages call the things that a user can set, which each interface names in its own way."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Controls:
    now: str
    patient: str
    listing: str  # what lists the patients
    cohort: str
    of_everyone: str  # where or how a question about many patients is asked


COMMAND_LINE = Controls(
    now="--now", patient="--patient", listing="`qa patients`", cohort="--cohort", of_everyone="with no patient chosen"
)
_IN_USE = ContextVar("controls", default=COMMAND_LINE)


def controls() -> Controls:
    return _IN_USE.get()


@contextmanager
def using_controls(own: Controls) -> Iterator[None]:
    """For the messages that are made meanwhile, in this task or thread."""
    token = _IN_USE.set(own)
    try:
        yield
    finally:
        _IN_USE.reset(token)
