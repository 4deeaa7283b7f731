"""What notes say that codes don't, and the reverse."""
