"""The LOINC table, its words and its axes."""
