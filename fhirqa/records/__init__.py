"""FHIR files in, charts out. No other package knows what FHIR JSON looks like."""
