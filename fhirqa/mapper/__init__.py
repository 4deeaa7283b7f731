"""Local test names to LOINC."""
