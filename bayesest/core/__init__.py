"""Errors, options, losses, and the records for priors, samples and variables."""
