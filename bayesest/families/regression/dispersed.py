"""A shortcut for a negative binomial with a constant shape, whose gamma functions depend on the counts alone."""

from bayesest.core.arrays import Tensor, Tensors
from bayesest.families.regression.general import General


class Dispersed(General):
    """The plain family's statistics hold each distinct count once, so those functions are taken once for each."""

    def loglik(self, values: Tensors, stats: Tensors) -> Tensor:
        args = self.arguments(values, stats)
        by_count = stats["pooled weights"] * self.family.log_normaliser(args, stats["pooled y"])
        return (stats["weights"] * self.family.log_kernel(args, stats["y"])).sum() + by_count.sum()
