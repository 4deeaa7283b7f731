"""Logical forms: their syntax, tree, printer and type checker. The operators are declared elsewhere."""
