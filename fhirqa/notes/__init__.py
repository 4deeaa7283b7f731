"""Text to mentions, each with its context."""
