"""Question in, answer out: taggers, the hybrid parser and the executor."""
