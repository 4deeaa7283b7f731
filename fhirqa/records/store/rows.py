"""Many rows into a table at once."""

from collections.abc import Sequence
from typing import Any

import duckdb
import numpy as np


def insert(database: duckdb.DuckDBPyConnection, table: str, rows: Sequence[Sequence[Any]]) -> None:
    """Each column holds text, bytes or integers."""
    if rows:
        columns = zip(*rows, strict=True)
        arrays = {
            f"c{n}": np.array(one, dtype=object if isinstance(one[0], str | bytes) else np.int64)
            for n, one in enumerate(columns)
        }
        database.register("arrays", arrays).execute(f"INSERT INTO {table} FROM arrays").unregister("arrays")
