"""From a family, its priors and data to a PyMC model, and the shortcuts that the family knows."""
