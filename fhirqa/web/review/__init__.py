"""The pages for reviewing mappings and pairs."""
