"""What options from other libraries are called here."""

import inspect
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any

from bayesest.core.errors import ModelError, listed, unknown

_OURS = {
    "exposure": 'Write it in the formula, as in be.Poisson("y ~ x + offset(log(years))").',
    "offset": 'Write it in the formula, as in be.Poisson("y ~ x + offset(log_years)").',
    "family dist distribution": 'The family is the class that takes the formula, as in be.Gamma("y ~ x").',
    "lower upper lb ub bounds": (
        "fit takes truncated=(lower, upper) for the values that could have been recorded, interval=(lower, upper) "
        "for ranges that hold them, and censored= or left_censored= for rows that are only bounds. "
        "A parameter is bounded by its prior."
    ),
    "entry left_truncated": "fit takes truncated=(entry, None).",
    "event_col event_observed status": "fit takes event=, or its opposite censored=.",
    "cens censoring right_censored": "fit takes censored=, or its opposite event=.",
    "duration_col durations endog": "fit takes column=, or the response from the left of a formula.",
    "sample_weight freq_weights weights_col weight": "fit takes weights=, which are frequencies.",
    "groups re_formula random": 'Write group effects in the formula, as in "y ~ x + (1 | g)", or use fit_groups(by=).',
    "priors": 'A prior goes under its parameter\'s name, as in be.Normal("y ~ x", coef="Normal(0, 1)").',
    "trials size": 'The number of trials is n=, as in be.Binomial("y ~ x", n="trials").',
    "data": "The data go to fit, as in model.fit(frame).",
    "formula": 'The formula is the model\'s first argument, as in be.Normal("y ~ x").',
    "link": 'The link goes beside the formula, as in be.Bernoulli("y ~ x", link="probit").',
    "seed random_state rng": "fit takes random_seed=.",
    "level conf_level hdi_prob alpha": "fit takes ci_prob=, such as 0.95.",
    "method": 'fit takes estimators=, such as "ml", and sampler=.',
    "iter n_samples num_samples": "fit takes draws= and chains=.",
    "na_action dropna nan_policy": 'fit takes missing="drop".',
}
_HINTS = {name: hint for names, hint in _OURS.items() for name in names.split()}
_PARAMETERS = ("alpha", "rng", "size", "level")
"""In a model's own call, these may be meant as parameters."""


def unknown_keyword(what: str, name: str, choices: Iterable[str]) -> str:
    """The message for a keyword that is not among the choices."""
    if name not in _HINTS or (what.startswith("parameter") and name in _PARAMETERS):
        return unknown(what, name, choices)
    return f"Unknown {what} {name!r}. {_HINTS[name]} The choices are: {listed(choices)}."


def checks_options[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Explain an unknown option, where Python would only name it."""
    names = [name for name in inspect.signature(function).parameters if name != "self"]

    @wraps(function)
    def checked(*args: Any, **options: Any) -> R:
        for name in (name for name in options if name not in names):
            raise ModelError(unknown_keyword("option", name, names))
        return function(*args, **options)

    return checked
