"""The tests in a site's charts that have no LOINC code."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from fhirqa.errors import DataError
from fhirqa.mapper.terms import SEVERAL, Term
from fhirqa.package_data import read_toml
from fhirqa.records.dataset import Dataset
from fhirqa.records.fhir.concept_maps import TEXT_SYSTEM, has_loinc
from fhirqa.records.model.chart import RESULTS, Event, Extent
from fhirqa.records.model.quantity import Quantity

_URIS = {"text": TEXT_SYSTEM} | {short: uris[0] for short, uris in read_toml("records/data/systems.toml").items()}


def terms_in_data(data: Dataset) -> list[Term]:
    """The results and reports without a LOINC code, the most frequent first."""
    events: dict[str, list[tuple[str, str, str]]] = defaultdict(list)
    for event in _uncoded(data):
        concept = event.concept
        units = event.value.unit if isinstance(event.value, Quantity) else ""
        key = concept.codes[0] if concept.codes else concept.text_code
        specimen = "; ".join(one for one in concept.qualifiers if one not in event.flags)
        events[key].append((concept.names[0] if concept.names else "", specimen, units))
    terms = []
    for key, seen in events.items():
        names, specimens, units_seen = (
            [one for one, _ in Counter(filter(None, column)).most_common()] for column in zip(*seen, strict=True)
        )
        system, _, code = key.partition("|")
        terms.append(
            Term(
                names[0] if names else "",
                code,
                _URIS.get(system, system),
                specimen=SEVERAL.join(sorted(specimens)),
                units=SEVERAL.join(units_seen),
                volume=len(seen),
            )
        )
    return sorted(terms, key=lambda term: (-(term.volume or 0), term.name, term.code))


def _uncoded(data: Dataset) -> Iterator[Event]:
    for patient in data.patients:
        section = data.chart_by_id(patient.id).section(RESULTS)
        for gap in section.gaps:
            if gap.extent is Extent.ALL:
                raise DataError(f"{gap.what} could not be read: {gap.reason}")
        for event in section.events:
            if event.kind in RESULTS and not has_loinc(event.concept) and (event.concept.codes or event.concept.names):
                yield event
