from pathlib import Path

import pytest
from typer.testing import CliRunner

from fhirqa.cli import app


@pytest.fixture
def qa():
    return lambda *arguments, **options: CliRunner().invoke(
        app, list(map(str, arguments)), catch_exceptions=False, **options
    )


@pytest.fixture
def chart():
    """Options for the tricky chart's first patient."""
    return ["--data", Path(__file__).parents[1] / "cases" / "chart.json", "--patient", "p1", "--now", "2024-06-15"]
