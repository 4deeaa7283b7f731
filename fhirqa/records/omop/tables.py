"""OMOP's tables in CSV or Parquet files, as DuckDB tables whose columns are all text."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from fhirqa.errors import DataError
from fhirqa.files.reading import read_lines
from fhirqa.files.tables import EXPONENT_FORM, stream_table
from fhirqa.records.store.source import SETTINGS

_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet")
_ROWS_AT_A_TIME = 10_000
# Athena's files have millions of rows, tabs, and quotes that are only text.
_ATHENA = "concept_id\tconcept_name\t", "concept_id\tconcept_synonym_name"
_WHOLE_LINES: dict[str, Any] = {"header": True, "auto_detect": False, "strict_mode": False, "columns": {"line": "TEXT"}}
# How databases and R write a missing value. In these columns NA may be sodium.
_MISSING, _TEXTS = r"'', 'NULL', '\N'", ("_name", "_code", "_text", "_string", "_source_value")
_WHOLE = r"'^(\d+)\.0+$', '\1'"
# OMOP's names of code systems, where ours differ by more than case.
SYSTEM = """CASE lower({0}) WHEN 'icd10cm' THEN 'icd10' WHEN 'icd9cm' THEN 'icd9' ELSE lower({0}) END"""


def table_files(folder: Path, table: str) -> list[Path]:
    """TABLE.csv or the like, in any case; or the parts in a folder of that name."""
    named = [
        path for path in sorted(folder.iterdir()) if path.name.lower() in (table + end for end in ("", *_SUFFIXES))
    ]
    if len(named) > 1:
        raise DataError(f"{folder}: both {named[0].name} and {named[1].name} hold the table {table}; keep one")
    parts = sorted(named[0].rglob("*")) if named and named[0].is_dir() else named
    return [path for path in parts if path.name.lower().endswith(_SUFFIXES) and not path.name.startswith(".")]


@contextmanager
def reading(place: Path) -> Iterator[None]:
    """DuckDB goes on to quote the line at fault, which may be a note, so only the start of its message is kept."""
    try:
        yield
    except (duckdb.Error, OSError, EOFError) as error:
        cause = str(error).partition("\n")[0].removeprefix("Invalid Input Error: ")
        raise DataError(f"{place}: cannot be read as an OMOP table in UTF-8 CSV or Parquet ({cause})") from None


def load_table(
    database: duckdb.DuckDBPyConnection, folder: Path, table: str, required: Sequence[str], optional: Sequence[str] = ()
) -> bool:
    """Copies these columns, with NULL for what is empty or missing. False if the folder has no such table."""
    files = table_files(folder, table)
    load_files(database, files, table, required, optional)
    return bool(files)


def load_files(
    database: duckdb.DuckDBPyConnection, files: list[Path], table: str, required: Sequence[str], optional: Sequence[str]
) -> None:
    names = (*required, *optional)
    database.execute(f"CREATE TABLE {table} ({', '.join(f'{name} TEXT' for name in names)})")
    for file in files:
        with reading(file):
            for part in _parts(database, file, names, optional):
                headings = {name.strip().lower(): name.replace('"', '""') for name in part.columns}
                if missing := [name for name in required if name not in headings]:
                    raise DataError(f"{file}: its header names no column {missing[0]}")
                columns = ", ".join(_column(name, headings.get(name)) for name in names)
                part.project(columns).filter(f"coalesce({', '.join(required)}) IS NOT NULL").insert_into(table)


def _column(name: str, heading: str | None) -> str:
    cell = f'trim("{heading}"::TEXT)' if heading else "NULL::TEXT"
    missing = _MISSING if name.endswith(_TEXTS) else f"{_MISSING}, 'NA'"
    cases, value = f"WHEN {cell} IN ({missing}) THEN NULL", cell
    if name.endswith(("_id", "_code")):
        cause = f"{name} has numbers such as 1.2E+11, which may have lost digits; export them in full"
        cases += f" WHEN regexp_full_match({cell}, '{EXPONENT_FORM}') THEN error('{cause}')"
    if name.endswith("_id"):  # those that went through a data frame with gaps come back as 12.0
        value = f"regexp_replace({cell}, {_WHOLE})"
    return f"CASE {cases} ELSE {value} END AS {name}"


def _parts(
    database: duckdb.DuckDBPyConnection, file: Path, names: Sequence[str], optional: Sequence[str]
) -> Iterator[duckdb.DuckDBPyRelation]:
    pattern = str(file.absolute()).replace("[", "[[]")
    if file.suffix.lower() == ".parquet":
        yield database.read_parquet(pattern)
    elif (header := next(read_lines(file), "").lower()).startswith(_ATHENA):
        yield _athena(database, pattern, header.split("\t"), names)
    else:
        # DuckDB takes mixed line ends only in a mode where an open quote swallows the next patients' rows.
        rows = stream_table(file, {name: [name] for name in names}, optional)
        while batch := list(islice(rows, _ROWS_AT_A_TIME)):
            database.register("batch", dict(zip(names, np.array(batch, dtype=object).T.copy(), strict=True)))
            yield database.table("batch")
            database.unregister("batch")


def _athena(
    database: duckdb.DuckDBPyConnection, pattern: str, header: list[str], names: Sequence[str]
) -> duckdb.DuckDBPyRelation:
    """Lines are cut here, as the mode of DuckDB that takes mixed line ends would pass over a row's spare cells."""
    lines = database.read_csv(pattern, sep="\x1f", quotechar="", escapechar="", **_WHOLE_LINES)
    cells = lines.filter(r"regexp_matches(line, '\S')").project("string_split(line, chr(9)) AS cells")
    misfit = f"error('a row has ' || len(cells) || ' cells under {len(header)} headings')"
    wanted = (f"cells[{at}] AS {name}" for at, name in enumerate(map(str.strip, header), 1) if name in names)
    return cells.filter(f"CASE WHEN len(cells) = {len(header)} THEN true ELSE {misfit} END").project(", ".join(wanted))


def rows_of(database: duckdb.DuckDBPyConnection, query: str) -> Iterator[tuple[Any, ...]]:
    cursor = database.execute(query)
    while rows := cursor.fetchmany(_ROWS_AT_A_TIME):
        yield from rows


def load_concepts(database: duckdb.DuckDBPyConnection, folder: Path) -> bool:
    """Makes the table `concepts`, where each has its code system and a list of names."""
    required = ["concept_id", "concept_name", "domain_id", "vocabulary_id", "concept_code"]
    is_there = load_table(database, folder, "concept", required, ["invalid_reason", "standard_concept"])
    load_table(database, folder, "concept_synonym", ["concept_id", "concept_synonym_name"])
    database.execute(f"""CREATE TABLE concepts AS
        SELECT concept_id, {SYSTEM.format("vocabulary_id")} AS system, concept_code AS code, domain_id AS domain,
            invalid_reason IS NULL AS is_valid, standard_concept, list_prepend(concept_name, synonyms) AS names
        FROM concept LEFT JOIN (
            SELECT concept_id, list_sort(list(concept_synonym_name)) AS synonyms FROM concept_synonym
            WHERE concept_synonym_name IS NOT NULL GROUP BY concept_id
        ) USING (concept_id) WHERE concept_id <> '0' AND concept_name IS NOT NULL
        QUALIFY row_number() OVER (PARTITION BY concept_id ORDER BY concept_name) = 1""")
    return is_there


def loinc_ids(file: Path) -> dict[str, str]:
    """The id of each standard LOINC concept in a CONCEPT table."""
    with duckdb.connect(config=SETTINGS | {"temp_directory": ""}) as database:
        load_files(database, [file], "concept", ["concept_code", "concept_id", "vocabulary_id", "standard_concept"], [])
        query = "SELECT concept_code, concept_id FROM concept WHERE vocabulary_id = 'LOINC' AND standard_concept = 'S'"
        return dict(rows_of(database, query))


def read_concepts(folder: Path) -> Iterator[tuple[Any, ...]]:
    """Each concept's system, code, domain, validity and names; standard concepts first."""
    with duckdb.connect(config=SETTINGS | {"temp_directory": ""}) as database:
        load_concepts(database, folder)
        yield from rows_of(
            database,
            """SELECT coalesce(system, 'omop'), coalesce(code, concept_id), coalesce(domain, ''), is_valid, names
            FROM concepts ORDER BY standard_concept DESC NULLS LAST, concept_id""",
        )
