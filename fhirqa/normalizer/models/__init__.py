"""The encoder, and the normalisers that are trained."""
