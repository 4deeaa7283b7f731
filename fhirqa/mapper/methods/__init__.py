"""The ways of ranking codes for a term."""
