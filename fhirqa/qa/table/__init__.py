"""A form of questions, filled in for every patient."""
