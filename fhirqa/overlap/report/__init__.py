"""The figures of a run, and their page."""
