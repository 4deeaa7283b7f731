"""Whether a code and a mention are the same thing."""
