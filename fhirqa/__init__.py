"""Ask a FHIR chart a question in English, and get the answer with its evidence."""

import lazy_loader

# The public names are in __init__.pyi. Each is loaded on first use, so that no job waits for another's libraries.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
