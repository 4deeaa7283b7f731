"""The things that a question names, as concepts of one chart."""
