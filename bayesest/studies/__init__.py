"""Estimator comparisons and prior sensitivity."""
