"""A fit: its summary, predictions, checks and storage."""
