"""Reads the user's LOINC table."""

import io
import re
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

from fhirqa.errors import DataError
from fhirqa.files.reading import check_members
from fhirqa.files.tables import MissingColumnError, Row, Table, parse_table, whole_number

WHERE_TO_GET = "LOINC is not bundled: download it (free, with an account) from https://loinc.org/downloads/"
CODE_HEADINGS = ("loinc", "loinc_num", "loinc code", "loinc number", "loinc id", "LOINC #")
PARTS = ("component", "property", "timing", "system", "scale", "method")

_COLUMNS = {
    "code": ("LOINC_NUM", *CODE_HEADINGS, "code", "concept_code"),
    "name": ("LONG_COMMON_NAME", "long name", "loinc name", "name", "display", "concept_name", "DisplayName"),
    "short": ("SHORTNAME",),
    "component": ("COMPONENT",),
    "property": ("PROPERTY",),
    "timing": ("TIME_ASPCT", "time aspect", "timing"),
    "system": ("SYSTEM",),
    "scale": ("SCALE_TYP", "scale"),
    "method": ("METHOD_TYP", "method"),
    "class": ("CLASS",),
    "status": ("STATUS",),
    "related": ("RELATEDNAMES2", "related names"),
    "units": ("EXAMPLE_UCUM_UNITS", "EXAMPLE_UNITS"),
    "rank": ("COMMON_TEST_RANK", "RANK"),
    "order rank": ("COMMON_ORDER_RANK",),
}
_CODE = re.compile(r"\d{1,7}-\d")


@dataclass(frozen=True, slots=True)
class Loinc:
    code: str
    name: str
    loinc_class: str = ""
    status: str = "ACTIVE"
    units: str = ""


@dataclass(frozen=True, slots=True)
class Entry:
    """A code with all that the table says of it."""

    loinc: Loinc
    parts: dict[str, str]
    synonyms: str
    rank: int  # by use; 0 if it has none


def is_code(text: str) -> bool:
    return bool(_CODE.fullmatch(text))


def code_in(table: Table, row: Row, column: str) -> str:
    """The LOINC code in a cell, which may be empty."""
    if (code := row[column]) and not _CODE.fullmatch(code):
        hint = "; a spreadsheet may have made it a date: format the column as text" if re.search(r"[-/.]", code) else ""
        raise table.error(row, f"{code[:40]!r} is not a LOINC code such as 2345-7{hint}")
    return code


def read_entries(content: bytes, path: Path) -> list[Entry]:
    """From Loinc.csv, the release's zip, or a table with a code and either a name or the parts."""
    if path.suffix.lower() == ".zip":
        content, path = _unzipped(content, path)
    try:
        table = parse_table(content, path, _COLUMNS, optional=_COLUMNS.keys() - {"code"})
    except DataError as error:
        raise DataError(f"{error}. {WHERE_TO_GET}") from None
    if table.positions.keys().isdisjoint(("name", "component", "short")):
        raise MissingColumnError(f"{path}, line {table.header_line}", "name", table.header, _COLUMNS["name"])
    entries: dict[str, Entry] = {}
    for row in table.rows:
        code, parts = code_in(table, row, "code"), {part: row[part] for part in PARTS}
        name = row["name"] or (_name_from(parts) if parts["component"] else row["short"])
        if not code or not name:
            raise table.error(row, f"a row needs LOINC_NUM, and LONG_COMMON_NAME or COMPONENT. {WHERE_TO_GET}")
        status = row["status"].upper() or ("DEPRECATED" if name.startswith("Deprecated") else "ACTIVE")
        ranks = filter(None, map(whole_number, (row["rank"], row["order rank"])))
        loinc = Loinc(code, name, row["class"], status, row["units"])
        entries.setdefault(code, Entry(loinc, parts, f"{row['related']} {row['short']}", min(ranks, default=0)))
    if not entries:
        raise DataError(f"{path}: holds no codes. {WHERE_TO_GET}")
    return list(entries.values())


def _name_from(parts: dict[str, str]) -> str:
    timing = "" if parts["timing"] == "Pt" else parts["timing"]
    pieces = {"{}": parts["component"], "[{}]": parts["property"], "in {}": f"{timing} {parts['system']}".strip()}
    return " ".join(form.format(part) for form, part in (pieces | {"by {}": parts["method"]}).items() if part)


def _unzipped(content: bytes, path: Path) -> tuple[bytes, Path]:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            # The release has a smaller Loinc.csv among its accessory files.
            named = [one for one in archive.infolist() if Path(one.filename).name.lower() == "loinc.csv"]
            if not named:
                raise DataError(f"{path}: holds no Loinc.csv. {WHERE_TO_GET}")
            member = max(named, key=lambda one: one.file_size)
            check_members([member], path)
            return archive.read(member), path / member.filename.lstrip("/")
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, ValueError) as error:
        raise DataError(f"{path}: not a readable zip file ({error})") from None
