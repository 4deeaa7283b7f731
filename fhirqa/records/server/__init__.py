"""Charts from a FHIR server."""
