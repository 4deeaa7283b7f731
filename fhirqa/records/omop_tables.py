"""OMOP's tables in CSV or Parquet files, as DuckDB tables whose columns are all text."""

import gzip
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

from fhirqa.errors import DataError
from fhirqa.records.store import SETTINGS

_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet")
_ROWS_AT_A_TIME = 10_000
_LONGEST_LINE = 16 << 20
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
        cause = str(error).partition("\n")[0]
        raise DataError(f"{place}: cannot be read as an OMOP table in UTF-8 CSV or Parquet ({cause})") from None


def load_table(
    database: duckdb.DuckDBPyConnection, folder: Path, table: str, required: Sequence[str], optional: Sequence[str] = ()
) -> bool:
    """Copies these columns, with NULL for what is empty or missing. False if the folder has no such table."""
    files = table_files(folder, table)
    with reading(files[0] if files else folder):
        source = _relation(database, files, table) if files else database.sql("SELECT 1 AS absent LIMIT 0")
        headings = {name.strip().lower(): name.replace('"', '""') for name in source.columns}
        if files and (missing := [name for name in required if name not in headings]):
            raise DataError(
                f"{files[0]}: its first line names no column {missing[0]}, or some row has another number of cells"
            )
        columns = []
        for name in (*required, *optional):
            cell = f"""nullif(trim("{headings[name]}"::TEXT), '')""" if name in headings else "NULL::TEXT"
            # Ids that went through a data frame with gaps come back as 12.0.
            columns.append(f"{f'regexp_replace({cell}, {_WHOLE})' if name.endswith('_id') else cell} AS {name}")
        source.project(", ".join(columns)).filter(f"coalesce({', '.join(required)}) IS NOT NULL").create(table)
    return bool(files)


def _relation(database: duckdb.DuckDBPyConnection, files: list[Path], table: str) -> duckdb.DuckDBPyRelation:
    names = [str(file).replace("[", "[[]") for file in files]
    if files[0].suffix.lower() == ".parquet":
        return database.read_parquet(names, union_by_name=True)
    options: dict[str, Any] = {"header": True, "all_varchar": True, "skiprows": 0, "max_line_size": _LONGEST_LINE}
    # Athena's files have tabs, and quotes that are only text.
    with (gzip.open if files[0].suffix.lower() == ".gz" else open)(files[0], "rb") as file:
        is_athena = table.startswith("concept") and file.read(11).lower() == b"concept_id\t"
    return database.read_csv(names, quotechar="" if is_athena else '"', escapechar="" if is_athena else '"', **options)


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


def read_concepts(folder: Path) -> Iterator[tuple[Any, ...]]:
    """Each concept's system, code, domain, validity and names; standard concepts first."""
    with duckdb.connect(config=SETTINGS | {"temp_directory": ""}) as database:
        load_concepts(database, folder)
        yield from rows_of(
            database,
            """SELECT coalesce(system, 'omop'), coalesce(code, concept_id), coalesce(domain, ''), is_valid, names
            FROM concepts ORDER BY standard_concept DESC NULLS LAST, concept_id""",
        )
