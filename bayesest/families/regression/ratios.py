"""Which coefficients are the logs of ratios, and of what."""

from collections.abc import Iterator

import numpy as np

from bayesest.builder.specification import Ratios, Specification
from bayesest.core.sample import Sample
from bayesest.families.regression.equation import Equation

_OF_MAIN = {
    "rate": ("Poisson", "NegativeBinomial", "ZeroInflatedPoisson", "ZeroInflatedNegativeBinomial"),
    "hazard": ("Exponential",),
    "time": ("Weibull", "LogLogistic", "LogNormal"),
    "mean": ("Gamma", "HurdleGamma", "Wald"),
}
"""The families whose main parameter has a ratio of this name."""
_OF_LINK = {"logit": "odds", "cloglog": "hazard"}


def ratios(
    family: Specification, equations: tuple[Equation, ...], constants: set[str], sample: Sample
) -> Iterator[Ratios]:
    """`constants` are the parameters that are the same in every row."""
    own = next((kind for kind, families in _OF_MAIN.items() if family.family_name in families), None)
    ordinal_link = getattr(family, "link", None)
    for equation in equations:
        if not (kind := _OF_LINK.get(ordinal_link or equation.link, own if equation.is_main else None)):
            continue
        name = f"{kind} ratio" + ("" if equation.is_main else f" of {equation.parameter.name}")
        sign = -1 if ordinal_link == "cloglog" else 1  # A higher eta lowers the hazard at each level.
        yield Ratios(name, equation.name, terms := _contrasts(equation, sample), sign=sign)
        if family.family_name == "Weibull" and "alpha" in constants:
            yield Ratios("hazard ratio", equation.name, terms, shape="alpha", sign=-1)


def _contrasts(equation: Equation, sample: Sample) -> list[int]:
    """The design's columns but the intercept, or the levels that stand in for it, as in "0 + site"."""
    design, coding = sample.given[equation.x][0], sample.coding[equation.name]
    baseline = [0] if coding.labels[:1] == ("Intercept",) else []
    if not (baseline or coding.skipped):
        baseline = next((at for at in coding.terms.values() if np.allclose(design[:, at].sum(1), 1)), [])
    return [i for i in range(design.shape[1]) if i not in baseline]
