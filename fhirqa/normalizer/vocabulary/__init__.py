"""The known concepts and their names."""
