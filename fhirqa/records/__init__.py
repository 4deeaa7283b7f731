"""Files, stores, servers and OMOP tables in, charts out. No other package knows what FHIR JSON looks like."""
