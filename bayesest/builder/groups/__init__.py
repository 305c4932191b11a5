"""Group effects in a formula: their covariance, their marginal likelihood and their PyMC model."""
