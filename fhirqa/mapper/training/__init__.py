"""Fits the shipped weights on made-up catalogues."""
