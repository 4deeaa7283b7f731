from pathlib import Path

import pytest

from fhirqa.mapper.loinc.index import LoincIndex
from fhirqa.mapper.loinc.table import read_entries
from fhirqa.mapper.mapper import Mapper


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FHIRQA_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def table():
    """A model-written table in LOINC's shape. Its codes have not all been checked."""
    return Path(__file__).with_name("loinc.csv")


@pytest.fixture(scope="session")
def index(table):
    return LoincIndex.of(read_entries(table.read_bytes(), table))


@pytest.fixture
def mapper(index):
    return Mapper(index, encoder=None)


@pytest.fixture
def file(tmp_path):
    def write(name, text):
        (path := tmp_path / name).write_text(text, encoding="utf-8")
        return path

    return write
