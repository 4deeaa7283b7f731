"""What notes say that codes do not, and the reverse."""
