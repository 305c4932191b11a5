"""Figures and HTML, from arrays and frames."""
