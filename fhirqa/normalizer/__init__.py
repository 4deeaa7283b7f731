"""Finds the coded concept that a phrase means, or says that there is none."""
