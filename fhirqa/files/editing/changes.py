"""What is to change in a table."""

from collections.abc import Mapping

Cell = str | int | float | None
Cells = Mapping[int, Cell]  # by the column's position, from 0
Changes = Mapping[int, Cells]  # by the row's line, as `Row.line` gives it


def cell_text(cell: Cell) -> str:
    return "" if cell is None else str(cell)
