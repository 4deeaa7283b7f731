"""Tables as people save them."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, time
from itertools import chain, islice
from pathlib import Path
from typing import Any

from fhirqa.errors import DataError
from fhirqa.files.reading import check_members, decode, read_bytes, read_lines
from fhirqa.files.writing import as_typed

Columns = Mapping[str, Sequence[str]]
_Line = tuple[int, list[str]]

_SEPARATORS = ",\t;|"
_LINES_SEARCHED_FOR_HEADER = 30
_WORKBOOKS, _OTHER_WORKBOOKS = (".xlsx", ".xlsm"), (".xls", ".ods", ".numbers")
TABLE_SUFFIXES = (".csv", ".tsv", *_WORKBOOKS, *_OTHER_WORKBOOKS)
EXPONENT_FORM = r"\d([.,]\d+)?[eE]\+\d+"  # in which spreadsheets save long numbers, less their last digits
_MOST_CELLS = 50_000_000  # of a workbook, the empty ones among the filled included


class MissingColumnError(DataError):
    def __init__(self, place: str, column: str, header: Sequence[str], headings: Sequence[str]) -> None:
        found = ", ".join(repr(cell[:40]) for cell in header[:25])
        lack = f"no {column} column among {found}" if header else f"its header names no column {column}"
        self.column, self.cause = column, f"{place}: {lack}"
        super().__init__(f"{self.cause}; head it with one of: {', '.join(headings[:8])}")


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    cells: tuple[str, ...]  # all of them, one for each heading
    positions: Mapping[str, int]

    def __getitem__(self, column: str) -> str:
        """The cell of a wanted column, trimmed. Empty if the table lacks the column."""
        return self.cells[self.positions[column]].strip() if column in self.positions else ""


@dataclass(frozen=True, slots=True)
class Table:
    path: Path
    header: tuple[str, ...]  # as written
    positions: Mapping[str, int]  # of the wanted columns that are there
    rows: tuple[Row, ...]
    header_line: int = 1
    sheet: str = ""  # of a workbook
    title: tuple[_Line, ...] = ()  # the lines above the header
    separator: str = ""  # of any other file

    def others(self, row: Row) -> list[tuple[str, str]]:
        """The row's cells in columns that were not asked for, with their headings."""
        wanted = set(self.positions.values())
        return [pair for index, pair in enumerate(zip(self.header, row.cells, strict=True)) if index not in wanted]

    def code(self, row: Row, column: str) -> str:
        """A cell in which every digit matters."""
        if re.fullmatch(EXPONENT_FORM, row[column]):
            raise self.error(row, f"the code {row[column]} has lost digits in a spreadsheet; import the column as text")
        return row[column]

    def error(self, row: Row, cause: str) -> DataError:
        return DataError(f"{self.path}, line {row.line}: {cause}")


def whole_number(cell: str) -> int | None:
    """A count or a rank, however it is grouped: 1200, 1,200, 1.200, 1 200, 1200.0 or 1.2E+03."""
    ungrouped = re.sub(r"(?<=\d)[,.'\s](?=\d{3}\b)", "", cell)
    number = re.fullmatch(r"(\d{1,18}(?:(?:\.\d+)?[eE]\+?\d\d?)?)(?:[.,]0{1,2})?", ungrouped)
    return round(float(number[1])) if number else None


def read_table(path: Path, columns: Columns, optional: Collection[str] = ()) -> Table:
    """A CSV, TSV (gzipped or not) or xlsx file. `columns` gives each wanted column's headings, the preferred first.

    Case, spaces and punctuation in headings are ignored. Every column that is not `optional` must be there.
    """
    return parse_table(read_bytes(path), path, columns, optional)


def parse_table(content: bytes, path: Path, columns: Columns, optional: Collection[str] = ()) -> Table:
    """The same for an upload or a member of an archive. `path` gives its type, and its name in errors."""
    if path.suffix.lower() in _OTHER_WORKBOOKS:
        raise DataError(f"{path}: this kind of workbook is not read; save it as .xlsx or CSV")
    if path.suffix.lower() in _WORKBOOKS:
        with warnings.catch_warnings(action="ignore"):  # of what openpyxl would drop, were it to save the workbook
            readings = {name: iter(lines) for name, lines in _sheets(content, path).items()}
    else:
        utf8 = decode(content, path).encode()  # readers share these bytes, where each StringIO would copy the text
        texts = {separator: io.TextIOWrapper(io.BytesIO(utf8), "utf-8", newline="") for separator in _SEPARATORS}
        readings = {separator: _delimited(text, separator, path) for separator, text in texts.items()}
    key, (*title, (number, header)), positions, lines = _find_header(readings, path, columns, optional)
    rows = tuple(
        Row(number, _fitted(cells, header, key, f"{path}, line {number}"), positions) for number, cells in lines
    )
    sheet, separator = (key, "") if path.suffix.lower() in _WORKBOOKS else ("", key)
    return Table(path, tuple(cell.strip() for cell in header), positions, rows, number, sheet, tuple(title), separator)


def stream_table(path: Path, columns: Columns, optional: Collection[str] = ()) -> Iterator[list[str]]:
    """The wanted cells of each row of a database's export, of any size. No error quotes the file."""
    readings = {separator: _delimited(read_lines(path, newline=""), separator, path) for separator in _SEPARATORS}
    separator, (*_, (_, header)), positions, lines = _find_header(readings, path, columns, optional, may_quote=False)
    wanted = [positions.get(name, -1) for name in columns]
    for number, cells in lines:
        # A database leaves no cell out, so a short row was cut off, or is the rest of a cell without quotes.
        if len(cells) != len(header) and (len(cells) < len(header) or any(map(str.strip, cells[len(header) :]))):
            raise _misfit(cells, header, separator, f"{path}, line {number}")
        cells.append("")  # for the columns that are not there
        yield [cells[at] for at in wanted]


def _find_header(
    readings: Mapping[str, Iterator[_Line]],
    path: Path,
    columns: Columns,
    optional: Collection[str],
    may_quote: bool = True,
) -> tuple[str, list[_Line], dict[str, int], Iterator[_Line]]:
    """Among a file's sheets or separators: the best, its lines down to the header, the columns' places, the rows."""
    tops = {key: _top(lines) for key, lines in readings.items()}
    needed = [name for name in columns if name not in optional]
    headers = [(key, at, _positions(line[1], columns)) for key, top in tops.items() for at, line in enumerate(top[0])]
    if not headers:
        raise next((error for _, error in tops.values() if error), DataError(f"{path}: the file is empty"))

    def fit(header: tuple[str, int, dict[str, int]]) -> tuple[int, int, int]:
        key, at, positions = header
        return sum(name in positions for name in needed), len(positions), sum(map(bool, tops[key][0][at][1]))

    key, at, positions = max(headers, key=fit)
    top, error = tops[key]
    number, header = top[at]
    if missing := [name for name in needed if name not in positions]:
        raise MissingColumnError(f"{path}, line {number}", missing[0], header * may_quote, columns[missing[0]])
    if error:
        raise error
    _check_distinct(header, positions, f"{path}, line {number}")
    if path.suffix.lower() in _WORKBOOKS:
        _check_one_sheet({other for other, _, found in headers if found.keys() >= positions.keys()}, path)
    return key, top[: at + 1], positions, chain(top[at + 1 :], readings[key])


def _check_distinct(header: list[str], positions: Mapping[str, int], place: str) -> None:
    headings = [_plain(cell) for cell in header]
    for position in positions.values():
        if headings.count(headings[position]) > 1:
            raise DataError(f"{place}: two columns are headed {header[position]!r}; rename one")


def _check_one_sheet(fitting: set[str], path: Path) -> None:
    if len(fitting) > 1:
        raise DataError(f"{path}: the sheets {', '.join(sorted(fitting))} have the same columns; keep one in a file")


def _top(lines: Iterator[_Line]) -> tuple[list[_Line], DataError | None]:
    """The first lines. An error among them counts only if this proves to be the right separator."""
    top: list[_Line] = []
    try:
        top.extend(islice(lines, _LINES_SEARCHED_FOR_HEADER))
    except DataError as error:
        return top, error
    return top, None


def _delimited(lines: Iterable[str], separator: str, path: Path) -> Iterator[_Line]:
    csv.field_size_limit(1 << 30)  # a cell may hold a whole report
    reader, number = csv.reader(lines, delimiter=separator, strict=True), 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield number, cells
            number = reader.line_num + 1
    except csv.Error:
        raise DataError(f'{path}, line {number}: a quote is not closed; write a quote inside a cell as ""') from None


def _sheets(content: bytes, path: Path) -> dict[str, list[_Line]]:
    from openpyxl import load_workbook

    sheets, seen = {}, 0
    try:
        check_members(zipfile.ZipFile(io.BytesIO(content)).infolist(), path)
        # Read-only sheets cost nothing for the empty million rows that a formatted column leaves.
        book: Any = load_workbook(io.BytesIO(content), data_only=True, read_only=True)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs declare them wrongly
            lines, width = [], 0
            for number, row in enumerate(sheet.iter_rows(), 1):
                if filled := {at: text for at, cell in enumerate(row) if (text := _shown(cell)).strip()}:
                    lines.append((number, filled))
                    width = max(width, max(filled) + 1)
                if max(seen := seen + (len(row) or 1), len(lines) * width) > _MOST_CELLS:
                    raise DataError(f"{path}: more than {_MOST_CELLS:,} cells; save the table alone, as CSV")
            sheets[sheet.title] = [(number, [cells.get(at, "") for at in range(width)]) for number, cells in lines]
    except (DataError, MemoryError):
        raise
    except Exception as error:  # openpyxl lets through whatever a damaged part causes
        raise DataError(f"{path}: not a readable xlsx workbook ({error})") from None
    return sheets


def _shown(cell: Any) -> str:
    """As the spreadsheet shows it: a code may be a number formatted as 00000."""
    value = cell.value
    if type(value) is float and value >= 1e15:  # a spreadsheet keeps fifteen digits
        return f"{value:E}"
    if type(value) in (int, float) and value == int(value):
        return str(int(value)).zfill(len(cell.number_format) if set(cell.number_format) == {"0"} else 0)
    if isinstance(value, datetime):
        return (value.date() if value.time() == time() else value).isoformat()
    return "" if value is None else str(value)


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]+", "", heading).casefold()


def _positions(header: list[str], columns: Columns) -> dict[str, int]:
    free = {_plain(cell): index for index, cell in enumerate(header) if cell.strip()}
    positions = {}
    for name, spellings in columns.items():
        if (found := next((one for one in map(_plain, spellings) if one in free), None)) is not None:
            positions[name] = free.pop(found)
    return positions


def _misfit(cells: list[str], header: list[str], separator: str, place: str) -> DataError:
    return DataError(
        f"{place}: {len(cells)} cells under {len(header)} headings; quote a cell with {separator!r} or a line break"
    )


def _fitted(cells: list[str], header: list[str], separator: str, place: str) -> tuple[str, ...]:
    if any(map(str.strip, cells[len(header) :])):
        if len(header) > 1:
            raise _misfit(cells, header, separator, place)
        cells = [separator.join(cells)]  # a plain list has no separator
    return (*map(as_typed, cells[: len(header)]), *[""] * (len(header) - len(cells)))
