"""Read a data file as people save it."""
