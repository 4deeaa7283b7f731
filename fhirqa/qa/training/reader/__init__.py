"""Trains the reader on questions whose roles are marked."""
