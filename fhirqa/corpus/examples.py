"""The starter corpus: model-written, model-labelled questions."""

import csv
import re
from dataclasses import dataclass

from fhirqa.grammar.syntax import parse
from fhirqa.grammar.tree import Form
from fhirqa.package_data import read_text

_FILES = ("problems", "results", "treatments")


@dataclass(frozen=True, slots=True)
class Example:
    bracketed: str  # "When was the [appendix ruptured]?"
    kind: str
    record: str  # the name of the record that answers it
    form: Form  # simple

    @property
    def question(self) -> str:
        return re.sub(r"[\[\]]", "", self.bracketed)

    @property
    def phrase(self) -> str:
        return " ".join(re.findall(r"\[([^\]]*)\]", self.bracketed))


def starter_corpus() -> list[Example]:
    tables = (read_text(f"corpus/starter/{file}.tsv").splitlines() for file in _FILES)
    rows = (row for table in tables for row in csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE))
    return [Example(row["question"], row["kind"], row["record"], parse(row["form"])) for row in rows]
