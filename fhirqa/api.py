"""The public names, which `fhirqa` itself offers."""

from fhirqa.corpus.annotations import Annotation
from fhirqa.corpus.files import read_corpus, write_corpus
from fhirqa.errors import DataError, FhirqaError, FormError, UsageError
from fhirqa.qa.answer import Answer, AnswerType, Item, Status
from fhirqa.qa.engine import Engine
from fhirqa.records.chart import Chart, Event, Patient
from fhirqa.records.credentials import Credentials
from fhirqa.records.dataset import Dataset
from fhirqa.records.loading import LoadReport, load_store
from fhirqa.records.sources import open_data

__all__ = [
    "Answer",
    "AnswerType",
    "Chart",
    "Credentials",
    "DataError",
    "Dataset",
    "Engine",
    "Event",
    "FhirqaError",
    "FormError",
    "Item",
    "LoadReport",
    "Patient",
    "Status",
    "UsageError",
    "load_store",
    "open_data",
]
