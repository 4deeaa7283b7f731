"""Changing cells of a table that people also work on, and nothing else in its file."""
