import pytest

from fhirqa.notes.extraction import Extractor


@pytest.fixture(scope="session")
def extractor():
    return Extractor.load()


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FHIRQA_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"
