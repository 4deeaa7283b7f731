from pathlib import Path

import pytest

from fhirqa.notes.extraction import Extractor


@pytest.fixture(scope="session")
def shared() -> Path:
    """The folder of third-party data, which lies beside the repository and not in it."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip(f"no third-party data at {folder}")
    return folder


@pytest.fixture(scope="session")
def extractor():
    return Extractor.load()


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FHIRQA_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"
