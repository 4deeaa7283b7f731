"""Words to roles: the learned reader, and what else is evidence for a span."""
