"""From a PyMC model to estimates. Start with estimate.py."""
