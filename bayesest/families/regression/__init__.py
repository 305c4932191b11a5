"""Regression families, one per file."""
