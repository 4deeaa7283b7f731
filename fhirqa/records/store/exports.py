"""Where each Bulk export that a store has taken left off."""

from dataclasses import dataclass

import duckdb

# Made when first needed, so that stores with and without it have one format.
_TABLE = "CREATE TABLE IF NOT EXISTS exports (url TEXT PRIMARY KEY, time TEXT, is_whole BOOLEAN, patients TEXT[])"


@dataclass
class Bookmark:
    url: str
    time: str
    is_whole: bool  # the export left no gap
    patients: list[str]  # whose whole charts it has given


def bookmark_of(database: duckdb.DuckDBPyConnection, url: str) -> Bookmark:
    rows = database.execute(_TABLE).execute("FROM exports WHERE url = ?", [url]).fetchall()
    return Bookmark(*rows[0]) if rows else Bookmark(url, "", False, [])


def save_bookmark(database: duckdb.DuckDBPyConnection, bookmark: Bookmark) -> None:
    database.execute("INSERT OR REPLACE INTO exports VALUES (?, ?, ?, ?)", list(vars(bookmark).values()))
