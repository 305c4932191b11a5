"""The private registries of what a PyMC random variable, or a PyTensor Op, can do.

``pm.CustomDist`` is the public way in, but it registers a new class for every variable and never frees it.
"""

from contextlib import suppress

from pymc.distributions.distribution import _support_point
from pymc.logprob.abstract import _icdf, _logccdf, _logcdf, _logprob
from pytensor.compile.ops import ViewOp, view_op

register_logp = _logprob.register
register_support_point = _support_point.register
register_logcdf, register_logccdf, register_icdf = _logcdf.register, _logccdf.register, _icdf.register

view = view_op
"""The identity, as an Op that rewrites do not look through."""
with suppress(ImportError):  # Without it the answers are the same, but a batch of views loops in Python.
    from pytensor.graph.replace import _vectorize_node, _vectorize_not_needed

    _vectorize_node.register(ViewOp, _vectorize_not_needed)
