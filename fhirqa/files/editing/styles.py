"""A workbook's cell styles."""

from fhirqa.files.editing import tags
from fhirqa.files.editing.changes import Cell

# Built-in number formats. An empty cell is text too, so that a code typed into it does not become a date.
_FORMATS: dict[type, int] = {str: 49, int: 3, float: 2}


class Styles:
    def __init__(self, xml: str) -> None:
        self._xml, self._listing = xml, tags.first(xml, "cellXfs")
        self._styles = tags.elements(self._listing, "xf")
        self._known: dict[tuple[int, type], int] = {}

    def fitting(self, style: int, cell: Cell) -> int:
        """The style with the same colours, font and borders, and the number format of such a cell."""
        if cell is None or style >= len(self._styles):
            return style
        if (key := (style, type(cell))) not in self._known:
            self._known[key] = self._formatted(style, str(_FORMATS[type(cell)]))
        return self._known[key]

    def _formatted(self, style: int, number_format: str) -> int:
        if tags.attribute(self._styles[style], "numFmtId") == number_format:
            return style
        wanted = tags.with_attributes(self._styles[style], numFmtId=number_format, applyNumberFormat=1)
        if wanted not in self._styles:
            self._styles.append(wanted)
        return self._styles.index(wanted)

    def xml(self) -> str:
        if not self._styles:
            return self._xml
        listing = tags.with_attributes(self._listing, count=len(self._styles))
        return self._xml.replace(self._listing, tags.with_inside(listing, "".join(self._styles)), 1)
