"""One page about one patient, made of logical forms."""
