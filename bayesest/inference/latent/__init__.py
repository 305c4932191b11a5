"""Integrate effects out of a likelihood, and draw them."""
