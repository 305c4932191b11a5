"""Modes, intervals, samplers and the batch path. Knows no family by name."""
