"""The spellings of a prior, as one record."""
