"""A site's own tests, and the tables that list them."""

from collections import Counter
from dataclasses import asdict, dataclass, replace
from os import PathLike
from pathlib import Path
from unicodedata import normalize

from fhirqa.errors import DataError
from fhirqa.files.tables import MissingColumnError, Row, Table, read_table, whole_number
from fhirqa.mapper.loinc.table import CODE_HEADINGS, code_in
from fhirqa.package_data import phrases, read_toml

APPROVED = "approved"
SEVERAL = " | "  # between the specimens or units that one code was seen with


def headings(table: str) -> dict[str, tuple[str, ...]]:
    """Those of each column of a kind of table, from data/columns.toml."""
    listings = read_toml("mapper/data/columns.toml")[table]
    return {"loinc": CODE_HEADINGS} | {name: tuple(phrases(listing)) for name, listing in listings.items()}


COLUMNS = headings("terms")
_TESTS_TOO = frozenset(phrases(read_toml("mapper/data/columns.toml")["tests_too"]))
_TITLE_LINES = 4


@dataclass(frozen=True, slots=True)
class Term:
    """`units` is None where they are not known, and empty for a test that has none. `panel` is what was ordered."""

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
    panel: str = ""

    @property
    def identity(self) -> tuple[str, ...]:
        """The same for the same test, whatever a spreadsheet did to its case, its accents and its code's zeros."""
        cells = self.code.lstrip("0"), self.name, self.specimen, self.modality, "" if self.code else self.units or ""
        return tuple(" ".join(normalize("NFC", cell).casefold().split()) for cell in cells)


@dataclass(frozen=True, slots=True)
class Example:
    """An approved mapping."""

    term: Term
    loinc: str


@dataclass(frozen=True, slots=True)
class NamedColumns:
    """The headings that the user gave, in place of the usual ones."""

    name: str | None = None
    code: str | None = None
    panel: str | None = None
    loinc: str | None = None

    def given(self) -> dict[str, str]:
        return {column: heading for column, heading in asdict(self).items() if heading}


def read_term_table(path: Path, named: NamedColumns, needed: tuple[str, ...] = ()) -> Table:
    given = named.given()
    # The first have their pick of the headings.
    columns = {
        column: (given[column],) if column in given else COLUMNS[column] for column in (*given, "name", *COLUMNS)
    }
    try:
        table = read_table(path, columns, optional=COLUMNS.keys() - {"name", *given, *needed})
    except MissingColumnError as error:
        if error.column in given:
            error.args = (f"{error.cause}: --{error.column}-column asks for {given[error.column]!r}",)
        else:
            error.args = (f"{error}; or name it with --{error.column}-column",)
        raise
    if not named.name and _is_row_taken_for_header(table):
        heading = table.header[table.positions["name"]]
        raise DataError(
            f"{path}: no name column on line {table.title[0][0]}, and {heading!r} on line {table.header_line} "
            "looks like one of the tests; add a header, or name the column with --name-column"
        )
    if not table.rows:
        raise DataError(f"{path}: no rows under the header")
    return table


def _is_row_taken_for_header(table: Table) -> bool:
    """A test may be called "Test". Lines above a true header are narrower than it, or few and set apart."""
    width = sum(map(bool, table.header))
    alike = [number for number, cells in table.title if sum(bool(cell.strip()) for cell in cells) >= width]
    if len(table.positions) > max(1, width / 2):
        return False
    may_be_test = table.header[table.positions["name"]].casefold() in _TESTS_TOO
    follows_cells = may_be_test and any(sum(map(bool, cells)) > 1 for _, cells in table.title[-1:])
    is_set_apart = not table.title or table.title[-1][0] < table.header_line - 1
    return len(alike) > _TITLE_LINES or (may_be_test and bool(alike or follows_cells) and not is_set_apart)


def term_in(table: Table, row: Row, system: str = "") -> Term:
    texts = {name: row[name] for name in ("name", "specimen", "modality", "method", "category", "cpt", "panel")}
    if "://" in texts["specimen"]:  # "system" heads a specimen in LOINC's sense, and a URI in FHIR's
        system, texts["specimen"] = texts["specimen"], ""
    units = row["units"] if "units" in table.positions else None
    volume = whole_number(row["volume"])  # anything else is no slip: a catalogue's "volume" may be that of the tube
    return Term(**texts, code=table.code(row, "code"), system=row["system"] or system, units=units, volume=volume)


def read_terms(
    file: str | PathLike[str],
    name_column: str | None = None,
    system: str = "",
    *,
    code_column: str | None = None,
    panel_column: str | None = None,
) -> list[Term]:
    """One term for each row. `system` is the URI of the local codes, unless the table has it."""
    table = read_term_table(Path(file), NamedColumns(name_column, code_column, panel_column))
    return [term_in(table, row, system) for row in table.rows]


def read_examples(
    file: str | PathLike[str],
    name_column: str | None = None,
    skipped: Counter[str] | None = None,
    *,
    code_column: str | None = None,
    panel_column: str | None = None,
    loinc_column: str | None = None,
) -> list[Example]:
    """A table of terms with a `loinc` column, or a review sheet, of which only the approved rows count."""
    named = NamedColumns(name_column, code_column, panel_column, loinc_column)
    return examples_in(Path(file), named, Counter() if skipped is None else skipped)


def examples_in(path: Path, named: NamedColumns, skipped: Counter[str]) -> list[Example]:
    table = _example_table(path, named)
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


def _example_table(path: Path, named: NamedColumns) -> Table:
    """The columns may have been named for the terms. A review sheet has its own headings."""
    try:
        return read_term_table(path, named, needed=("loinc",))
    except MissingColumnError as error:
        if error.column not in named.given():
            raise
        try:
            table = _example_table(path, replace(named, **{error.column: None}))
        except MissingColumnError as other:
            raise (error if other.column == error.column else other) from None
        if error.column != "name" and "status" not in table.positions:
            raise
        return table
