"""A result to its sentence."""
