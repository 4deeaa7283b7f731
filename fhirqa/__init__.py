"""Ask a FHIR chart a question in English, and get the answer with its evidence."""

from fhirqa.errors import DataError, FhirqaError, FormError, UsageError
from fhirqa.qa.answer import Answer, AnswerType, Item, Status
from fhirqa.qa.engine import Engine
from fhirqa.records.chart import Chart, Patient
from fhirqa.records.dataset import Dataset

__all__ = [
    "Answer",
    "AnswerType",
    "Chart",
    "DataError",
    "Dataset",
    "Engine",
    "FhirqaError",
    "FormError",
    "Item",
    "Patient",
    "Status",
    "UsageError",
]
