"""Charts from OMOP tables."""
