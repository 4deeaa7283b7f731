"""Ask a FHIR chart a question in English, and get the answer with its evidence."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fhirqa.api import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        # The command line imports this package too, and its help should not wait for the engine.
        if name[0].isupper() or name in ("open_data", "load_store", "__all__"):
            return getattr(import_module("fhirqa.api"), name)
        raise AttributeError(f"module 'fhirqa' has no attribute {name!r}")
