"""The usual names of three regressions."""

from typing import Any

from bayesest.core.errors import ModelError
from bayesest.core.options import whole
from bayesest.data.formula import sides
from bayesest.data.group_terms import has_groups
from bayesest.families.bernoulli import Bernoulli
from bayesest.families.binomial import Binomial
from bayesest.families.normal import Normal
from bayesest.families.poisson import Poisson
from bayesest.families.regression.equation import varying
from bayesest.families.regression.glm import Canonical
from bayesest.families.regression.linear import LeastSquares


class LinearRegression(LeastSquares):
    """``Normal(formula)``: a response that is linear in the coefficients, plus Gaussian noise.

    Parameters
    ----------
    formula : str
        Such as ``"y ~ x + I(x**2) + C(site)"``. Quote a name that has spaces with backticks.
    coef : prior or dict, optional
        One prior for every term but the intercept, or priors and known values by term.
        A Laplace prior makes the MAP estimate the lasso.
    sigma, variance : prior or number, optional
        The noise, under either name.
    prior : NormalInverseGamma, optional
        The joint conjugate prior of every coefficient and the variance.

    Examples
    --------
    >>> data = {"x": [0, 1, 2, 3, 4], "y": [1.1, 2.9, 5.2, 6.8, 9.0]}
    >>> be.LinearRegression("y ~ x").fit(data).ml["coef"].round(2).to_dict()
    {'Intercept': 1.06, 'x': 1.97}
    """

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if varying(kwargs.get("sigma")) or varying(kwargs.get("variance")) or _grouped(*args, **kwargs):
            return Normal(*args, **kwargs)
        return super().__new__(cls, *args, **kwargs)

    def __init__(
        self,
        formula: str = "",
        coef: Any = None,
        sigma: Any = None,
        *,
        variance: Any = None,
        prior: Any = None,
    ) -> None:
        sides(formula, needs_response=False)
        if varying(sigma):
            raise ModelError("Give a formula or a Column for the noise by name, as sigma=.")
        super().__init__(Normal, formula, coef, prior=prior, sigma=sigma, variance=variance)
        self._set(maker=LinearRegression)


class LogisticRegression(Canonical):
    """``Bernoulli(formula)``, or with `trials` ``Binomial(formula)``: log odds that are linear in the coefficients.

    The response is 0 or 1, true or false, yes or no, or any two labels, of which the second in
    order counts as 1. With `trials` it is the number of successes.

    Parameters
    ----------
    formula : str
    coef : prior or dict, optional
        As for `LinearRegression`.
    trials : str or int, optional
        The column that holds each row's number of trials, or one number for all.

    Examples
    --------
    >>> data = {"x": [0, 1], "hits": [1, 3], "shots": [4, 4]}
    >>> fit = be.LogisticRegression("hits ~ x", trials="shots").fit(data, estimators="ml")
    >>> fit.ml["coef"].round(4).to_dict()
    {'Intercept': -1.0986, 'x': 2.1972}
    """

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if not _grouped(*args, **kwargs):
            return super().__new__(cls, *args, **kwargs)
        trials = kwargs.pop("trials", None)
        return Bernoulli(*args, **kwargs) if trials is None else Binomial(*args, **kwargs | {"n": trials})

    def __init__(self, formula: str = "", coef: Any = None, *, trials: str | int | None = None) -> None:
        sides(formula, needs_response=False)
        n = trials if trials is None or isinstance(trials, str) else whole("trials", trials)
        super().__init__(Bernoulli if n is None else Binomial, formula, coef, n=n)
        written = {"trials": n} if n else {}
        self._set(maker=LogisticRegression, written=_renamed(self.written, "n", written))


class PoissonRegression(Canonical):
    """``Poisson(formula)``: counts whose log mean is linear in the coefficients.

    Parameters
    ----------
    formula : str
    coef : prior or dict, optional
        As for `LinearRegression`.
    offset : str, optional
        A column that is added to the log mean, or an expression such as ``"log(years)"``.

    Examples
    --------
    >>> data = {"claims": [2, 6], "years": [1, 3]}
    >>> fit = be.PoissonRegression("claims ~ 1", offset="log(years)").fit(data, estimators="ml")
    >>> fit.ml["coef"].round(4).to_dict()
    {'Intercept': 0.6931}
    """

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if not _grouped(*args, **kwargs):
            return super().__new__(cls, *args, **kwargs)
        formula, *rest = args or [kwargs.pop("formula")]
        return Poisson(formula + _offset_term(kwargs.pop("offset", None)), *rest, **kwargs)

    def __init__(self, formula: str = "", coef: Any = None, *, offset: str | None = None) -> None:
        sides(formula, needs_response=False)
        super().__init__(Poisson, formula + _offset_term(offset), coef)
        written = {"formula": formula} | ({"offset": offset} if offset else {})
        self._set(maker=PoissonRegression, written=_renamed(self.written, "formula", written))


def _grouped(formula: Any = "", *_: Any, **__: Any) -> bool:
    """Whether the formula has group terms, which the family itself takes."""
    return isinstance(formula, str) and has_groups(formula)


def _offset_term(offset: Any) -> str:
    if not isinstance(offset, str | None):
        raise ModelError('offset must be the name of a column, or an expression such as "log(years)".')
    return f" + offset({offset if set(offset) & set('(`') else f'`{offset}`'})" if offset else ""


def _renamed(written: dict[str, Any], old: str, new: dict[str, Any]) -> dict[str, Any]:
    """The arguments as this class takes them: with `new` ones in the place of the `old`."""
    return {
        key: x
        for name, value in written.items()
        for key, x in (new if name == old else {name: value}).items()
    }
