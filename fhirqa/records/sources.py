"""Opens whatever `--data` names."""

from os import PathLike

from fhirqa.records.dataset import Dataset


def open_data(*sources: str | PathLike[str]) -> Dataset:
    """FHIR files and folders; with none, the demo patients."""
    if not sources:
        from fhirqa.records.demo import demo_resources

        return Dataset.from_resources(demo_resources())
    return Dataset.read(*sources)
