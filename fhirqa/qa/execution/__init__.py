"""A logical form to its result."""
