"""Charts, events and their values, whatever the source."""
