"""Errors, and the contract that a family fulfils."""
