"""PyMC's private registries of what a random variable can do.

``pm.CustomDist`` is the public way in, but it registers a new class for every variable and never frees it.
"""

from pymc.distributions.distribution import _support_point
from pymc.logprob.abstract import _icdf, _logccdf, _logcdf, _logprob

register_logp = _logprob.register
register_support_point = _support_point.register
register_logcdf, register_logccdf, register_icdf = _logcdf.register, _logccdf.register, _icdf.register
