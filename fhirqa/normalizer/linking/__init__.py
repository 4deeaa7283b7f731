"""Retrieves the concepts that a phrase may mean, and verifies each."""
