"""Rebuilds data/fitted.json, from the project's own files alone: python -m fhirqa.mapper.training"""

from pathlib import Path

import orjson

import fhirqa
from fhirqa.files.writing import write_text
from fhirqa.mapper.loinc.lexicon import FIELDS
from fhirqa.mapper.methods.chances import FILE
from fhirqa.mapper.training.weights import fit_weights

if __name__ == "__main__":
    fitted = orjson.dumps({field: fit_weights(field) for field in FIELDS}, option=orjson.OPT_INDENT_2)
    write_text(Path(fhirqa.__file__).parent / FILE, f"{fitted.decode()}\n")
