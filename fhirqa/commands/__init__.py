"""One module for each command. Only these print or exit."""
