import csv

import pytest

from fhirqa import DataError
from fhirqa.files.writing import as_typed, replacing, write_csv, write_text


def test_a_failed_write_keeps_the_old_file(tmp_path):
    write_text(path := tmp_path / "new" / "a.txt", "old")
    with pytest.raises(DataError, match="No space"), replacing(path) as file:
        file.write_text("half")
        raise OSError(28, "No space left on device")
    assert [(one.read_text(), one.stat().st_mode & 0o777) for one in path.parent.iterdir()] == [("old", 0o600)]


def test_cells_stay_text_and_read_back(tmp_path):
    cells = ["=1+1", " @x", "'=1", "'tis", "a-b"]
    write_csv(path := tmp_path / "a.csv", cells, [[-1]])
    header, row = csv.reader(path.read_text().splitlines())
    assert (header, row) == (["'=1+1", "' @x", "''=1", "'tis", "a-b"], ["-1"])
    assert list(map(as_typed, header)) == cells
