"""Read a prior as a member of a conjugate family, for the families' closed forms."""

from collections.abc import Callable

from bayesest.core.prior import Prior

_SPECIAL_CASES: dict[tuple[str, str], Callable[..., tuple | None]] = {
    ("Gamma", "Exponential"): lambda lam: (1, lam),
    ("Gamma", "Flat"): lambda: (1, 0),
    ("Gamma", "HalfFlat"): lambda: (1, 0),
    ("Gamma", "LogFlat"): lambda power: (0, 0),
    ("Gamma", "Power"): lambda power: (power + 1, 0),
    ("Beta", "Power"): lambda power, complement: (power + 1, complement + 1),
    ("Beta", "Flat"): lambda: (1, 1),
    ("Beta", "Uniform"): lambda lower, upper: (1, 1) if (lower, upper) == (0, 1) else None,
}


def arguments_as(family: str, prior: Prior) -> tuple | None:
    """The arguments, in PyMC's order, with which the distribution `family` is this prior, if there are any."""
    if convert := _SPECIAL_CASES.get((family, prior.name)):
        return convert(**prior.args)
    return tuple(prior.args.values()) if prior.name == family else None
