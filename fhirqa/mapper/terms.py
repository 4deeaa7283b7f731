"""A site's own tests, and the tables that list them."""

from collections import Counter
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from fhirqa.errors import DataError
from fhirqa.files.tables import Row, Table, read_table, whole_number
from fhirqa.mapper.loinc.table import CODE_HEADINGS, code_in
from fhirqa.package_data import phrases, read_toml

APPROVED = "approved"
SEVERAL = " | "  # between the specimens or units that one code was seen with


def headings(table: str) -> dict[str, tuple[str, ...]]:
    """Those of each column of a kind of table, from data/columns.toml."""
    listings = read_toml("mapper/data/columns.toml")[table]
    return {"loinc": CODE_HEADINGS} | {name: tuple(phrases(listing)) for name, listing in listings.items()}


COLUMNS = headings("terms")


@dataclass(frozen=True, slots=True)
class Term:
    """`units` is None where they are not known, and empty for a test that has none."""

    name: str
    code: str = ""
    system: str = ""
    specimen: str = ""
    units: str | None = None
    modality: str = ""
    method: str = ""
    category: str = ""
    cpt: str = ""
    volume: int | None = None

    @property
    def identity(self) -> tuple[str, ...]:
        """The same for the same test, whatever a spreadsheet did to its case and its code's zeros."""
        cells = self.code.lstrip("0"), self.name, self.specimen, self.modality, "" if self.code else self.units or ""
        return tuple(" ".join(cell.casefold().split()) for cell in cells)


@dataclass(frozen=True, slots=True)
class Example:
    """An approved mapping."""

    term: Term
    loinc: str


def read_term_table(path: Path, name_column: str | None = None, needed: tuple[str, ...] = ()) -> Table:
    columns = {"name": (name_column,) if name_column else COLUMNS["name"]}  # first, so that it has its pick
    columns |= {key: headings for key, headings in COLUMNS.items() if key != "name"}
    table = read_table(path, columns, optional=COLUMNS.keys() - {"name", *needed})
    if not table.rows:
        raise DataError(f"{path}: no rows under the header")
    return table


def term_in(table: Table, row: Row, system: str = "") -> Term:
    texts = {name: row[name] for name in ("name", "specimen", "modality", "method", "category", "cpt")}
    if "://" in texts["specimen"]:  # "system" heads a specimen in LOINC's sense, and a URI in FHIR's
        system, texts["specimen"] = texts["specimen"], ""
    units = row["units"] if "units" in table.positions else None
    volume = whole_number(row["volume"])  # anything else is no slip: a catalogue's "volume" may be that of the tube
    return Term(**texts, code=table.code(row, "code"), system=row["system"] or system, units=units, volume=volume)


def read_terms(file: str | PathLike[str], name_column: str | None = None, system: str = "") -> list[Term]:
    """One term for each row. `system` is the URI of the local codes, unless the table has it."""
    table = read_term_table(Path(file), name_column)
    return [term_in(table, row, system) for row in table.rows]


def read_examples(
    file: str | PathLike[str], name_column: str | None = None, skipped: Counter[str] | None = None
) -> list[Example]:
    """A table of terms with a `loinc` column, or a review sheet, of which only the approved rows count."""
    path, skipped = Path(file), Counter() if skipped is None else skipped
    try:
        table = read_term_table(path, name_column, needed=("loinc",))
    except DataError:
        if not name_column:
            raise
        table = read_term_table(path, needed=("loinc",))  # a review sheet has its own headings
    examples = []
    for row in table.rows:
        if "status" in table.positions and row["status"].casefold() != APPROVED:
            skipped["mapping whose status is not approved"] += 1
        elif code := code_in(table, row, "loinc"):
            examples.append(Example(term_in(table, row), code))
        else:
            skipped["mapping without a LOINC code"] += 1
    if not examples:
        raise DataError(f"{path}: no approved row with a LOINC code")
    return examples
