"""Turn a family's arguments into a regression, if any of them is a formula or a column."""

from typing import Any

from bayesest.core.errors import ModelError
from bayesest.data.group_terms import has_groups
from bayesest.families.regression.angles import Angles
from bayesest.families.regression.dispersed import Dispersed
from bayesest.families.regression.equation import Linear, varying
from bayesest.families.regression.general import General
from bayesest.families.regression.glm import Canonical
from bayesest.families.regression.least_deviations import LeastDeviations
from bayesest.families.regression.linear import LeastSquares
from bayesest.families.regression.linked import Linked
from bayesest.families.regression.mean_forms import MEAN_FORMS
from bayesest.families.regression.mixed import Mixed
from bayesest.families.regression.skewed import Skewed
from bayesest.models.base import keywords_of

_SHORTCUTS: dict[tuple[str, str], type[Linked]] = {
    ("Normal", "identity"): LeastSquares,
    ("Laplace", "identity"): LeastDeviations,
    ("Bernoulli", "logit"): Canonical,
    ("Binomial", "logit"): Canonical,
    ("Poisson", "log"): Canonical,
    ("NegativeBinomial", "log"): Dispersed,
}
"""By family and default link, for models in which nothing else varies."""
_OWN_SEARCHES: dict[str, type[General]] = {"VonMises": Angles, "SkewNormal": Skewed}
"""The families whose likelihood has modes that a least-squares start would miss."""


def regression(family: Any, args: tuple, kwargs: dict[str, Any]) -> Linked | None:
    """None if every parameter is the same in all rows."""
    main = "mu" if family.__name__ in MEAN_FORMS else family.main
    kwargs = {name: value for name, value in kwargs.items() if value is not None}
    formulas = [kwargs.pop("formula")] if "formula" in kwargs else []
    if args and isinstance(varying(args[0]), Linear):
        if args[1:]:
            raise ModelError(f"After a formula, give the other arguments of {family.__name__} by name.")
        formulas, args = [*formulas, args[0]], ()
    if len(args) > len(names := keywords_of(family)) or kwargs.keys() & set(names[: len(args)]):
        return None  # The family says what is wrong.
    kwargs = dict(zip(names, args, strict=False)) | kwargs
    if isinstance(varying(kwargs.get(main)), Linear):
        formulas.append(kwargs.pop(main))
    others_vary = any(varying(value) for name, value in kwargs.items() if name != "coef")
    if varying(kwargs.get("cutpoints")):
        raise ModelError(
            "The cutpoints are the same in every row, so they take no formula and no Column. "
            "For cutpoints of its own in each level of a factor, use fit_groups."
        )
    if not formulas:
        for name in kwargs.keys() & {"coef", "link"} - set(names):
            raise ModelError(f'{name}= goes with a formula, as in {family.__name__}("y ~ x", {name}=...).')
        return General(family, **kwargs) if others_vary else None
    if len(formulas) > 1 or kwargs.get(main) is not None:
        raise ModelError(f"The formula models {main}, so leave {main}= out. Priors on its terms go in coef=.")
    if not main:
        raise ModelError(
            f'{family.__name__} has no main parameter. Give one its formula, as in {names[0]}="~ x".'
        )
    linear = formulas[0] if isinstance(formulas[0], Linear) else varying(formulas[0]) or Linear(formulas[0])
    assert isinstance(linear, Linear)
    for name, value in (("coef", linear.coef), ("link", linear.link)):
        if value is not None and kwargs.setdefault(name, value) is not value:
            raise ModelError(f"{name}= is given both inside Linear and beside it. Give one.")
    if has_groups(linear.formula):
        return Mixed(_OWN_SEARCHES.get(family.__name__, General), family, linear.formula, **kwargs)
    if family.__name__ in _OWN_SEARCHES:
        return _OWN_SEARCHES[family.__name__](family, linear.formula, **kwargs)
    link = kwargs.get("link")
    shortcuts = (
        x for (name, usual), x in _SHORTCUTS.items() if name == family.__name__ and link in (None, usual)
    )
    return (General if others_vary else next(shortcuts, General))(family, linear.formula, **kwargs)
