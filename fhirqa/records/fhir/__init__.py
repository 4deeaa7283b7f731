"""FHIR resources to events."""
