"""Pairs of concepts for people to label, and the file that holds them."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass, fields, replace
from pathlib import Path

from fhirqa.files.tables import read_table
from fhirqa.files.writing import write_csv
from fhirqa.normalizer.vocabulary.compiled import Domain

LOWEST, STEP, PER_DOMAIN = 35, 5, 5  # similarities are in hundredths
DRAWN_PER_CELL = 4 * PER_DOMAIN  # the other side and the other grouping may take a pair first

_LABELS = {
    **dict.fromkeys(("yes", "y", "true", "1", "1.0", "similar", "ja"), True),
    **dict.fromkeys(("no", "n", "false", "0", "0.0", "nonsimilar", "not similar", "nee"), False),
    "": None,
}


@dataclass(frozen=True, slots=True)
class Pair:
    """A concept and its best match. `similar` is the label: whether the two tell of the same thing."""

    concept: str
    best_match: str
    similar: bool | None
    similarity: float
    domain: str
    side: str
    by: str
    encoder: str
    method: str

    @property
    def key(self) -> tuple[str, ...]:
        """The same for the same two names, whichever side or grouping drew them."""
        return tuple(sorted(" ".join(name.casefold().split()) for name in (self.concept, self.best_match)))


def distinct(pairs: Iterable[Pair]) -> list[Pair]:
    """Each once, with the label that its rows have. One with both labels has none."""
    rows: dict[tuple[str, ...], list[Pair]] = {}
    for pair in pairs:
        rows.setdefault((*pair.key, pair.encoder, pair.method), []).append(pair)
    labels = ({one.similar for one in own} - {None} for own in rows.values())
    return [
        replace(own[0], similar=given.pop() if len(given) == 1 else None)
        for own, given in zip(rows.values(), labels, strict=True)
    ]


def band_of(similarity: float) -> int | None:
    """Where its step of the scale starts. Only identical concepts are in the last."""
    band = int(round(similarity * 100, 6)) // STEP * STEP
    return band if band >= LOWEST else None


def write_pairs(path: Path, pairs: Iterable[Pair]) -> None:
    rows = (
        [{True: "yes", False: "no"}[cell] if isinstance(cell, bool) else cell for cell in astuple(pair)]
        for pair in pairs
    )
    write_csv(path, [column.name for column in fields(Pair)], rows, for_excel=True)


def read_pairs(path: Path) -> list[Pair]:
    columns = {column.name: [column.name] for column in fields(Pair)} | {"similar": ["similar", "label"]}
    table, pairs = read_table(path, columns), []
    for row in table.rows:
        if row["similar"].lower() not in _LABELS:
            raise table.error(row, f"`similar` is {row['similar']!r}; write yes or no, or leave it empty")
        if row["domain"].lower() not in set(Domain):
            raise table.error(row, f"the domain {row['domain']!r} is none of {', '.join(Domain)}")
        try:
            similarity = float(row["similarity"].replace(",", "."))  # it is never over 1, so a comma is no thousands
        except ValueError:
            similarity = float("nan")
        if not -1 <= similarity <= 1:
            raise table.error(row, f"the similarity {row['similarity']!r} is not a number from -1 to 1")
        label = _LABELS[row["similar"].lower()]
        domain, side, by, method = (row[name].lower() for name in ("domain", "side", "by", "method"))
        pairs.append(
            Pair(row["concept"], row["best_match"], label, similarity, domain, side, by, row["encoder"], method)
        )
    return pairs
