"""Which codes a term may get: those of some classes, and those that share its CPT code."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fhirqa.errors import DataError, UsageError
from fhirqa.files.tables import read_table
from fhirqa.mapper.loinc.index import LoincIndex
from fhirqa.mapper.loinc.table import CODE_HEADINGS, code_in
from fhirqa.mapper.terms import COLUMNS, Term

CPT_DIGITS = 5
_CPT = re.compile(r"\b[0-9A-Z]\d{3}[0-9A-Z]\b")


def read_cpt_links(path: Path) -> dict[str, set[str]]:
    """The LOINC codes of each CPT code, from a table with both."""
    table = read_table(path, {"loinc": CODE_HEADINGS, "cpt": COLUMNS["cpt"]})
    links = defaultdict(set)
    for row in table.rows:
        if not (codes := _CPT.findall(row["cpt"].upper())) and row["cpt"]:
            raise table.error(row, f"{row['cpt'][:40]!r} is not a CPT code of five characters")
        for cpt in codes if code_in(table, row, "loinc") else ():
            links[cpt].add(row["loinc"])
    if not links:
        raise DataError(f"{path}: no row has both a LOINC and a CPT code")
    return dict(links)


class Restrictions:
    def __init__(self, index: LoincIndex, classes: Sequence[str], links: Mapping[str, set[str]], digits: int) -> None:
        self._index, self._digits = index, digits
        self._classes = {field: shelf.in_classes(classes) for field, shelf in index.shelves.items() if classes}
        for name in classes:
            if not any(shelf.in_classes([name]).any() for shelf in index.shelves.values()):
                raise UsageError(f"no code of the LOINC table has the class {name!r} in a CLASS column")
        self._links: dict[str, set[str]] = defaultdict(set)
        for cpt, codes in links.items():
            self._links[cpt[:digits]].update(code for code in codes if index.get(code))

    def linked(self, term: Term) -> set[str]:
        """Empty if the term has no CPT code that the table knows: it is then not restricted."""
        return {code for cpt in _CPT.findall(term.cpt.upper()) for code in self._links.get(cpt[: self._digits], ())}

    def mask(self, field: str, term: Term) -> NDArray[np.bool_] | None:
        """Over the rows of a shelf. None allows all."""
        if not (linked := self.linked(term)):
            return self._classes.get(field)
        shelf = self._index.shelves[field]
        mask = np.zeros(len(shelf), dtype=bool)
        mask[[shelf.rows[code] for code in linked if code in shelf.rows]] = True
        return mask & self._classes.get(field, True)

    def allows(self, code: str, term: Term) -> bool:
        for field, shelf in self._index.shelves.items():
            if code in shelf.rows:
                return (mask := self.mask(field, term)) is None or bool(mask[shelf.rows[code]])
        return False
