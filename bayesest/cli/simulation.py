"""The commands that simulate from a model, and so need no data."""

from typing import Any

import click

from bayesest.cli import options as shared
from bayesest.cli.output import check_targets, deliver

_SIZE = click.option("--n", type=int, help="The number of rows; by default, the design's.")


def _model_and_design(
    text: str, n: int | None, design: str | None, options: dict[str, Any]
) -> tuple[Any, Any]:
    if n is None and design is None:
        raise click.UsageError("Give the number of rows, as in --n 50.")
    from bayesest.cli import arguments, inputs

    model, dialect = arguments.parse_model(text), inputs.dialect_from(options)
    return model, inputs.design_for([model], design, dialect) if design else None


@click.command(short_help="Write data simulated from a model, as CSV.")
@click.argument("text", metavar="MODEL")
@_SIZE
@click.option("--truth", metavar="NAME=VALUE", multiple=True, help="A true value. By default they are drawn.")
@shared.design
@shared.seed
@shared.reader
def simulate(text: str, n: int | None, truth: tuple[str, ...], design: str | None, **options: Any) -> None:
    """Simulate one data set from MODEL, at the true values or at a draw from its priors.

    \b
    bayesest simulate "Weibull()" --n 50 --truth alpha=1.5,beta=10 --seed 1
    """
    model, frame = _model_and_design(text, n, design, options)
    import pandas as pd

    from bayesest.cli.arguments import truth_from

    data = model.simulate(n, truth_from(truth) or "prior", frame, **options)
    deliver(None, {}, pd.DataFrame({"y": data} if data.ndim == 1 else data), "csv", None, None)


@click.command("prior-predictive", short_help="See what data a model's priors expect.")
@click.argument("text", metavar="MODEL")
@_SIZE
@shared.design
@click.option("--draws", type=int, default=4000, show_default=True, help="Simulated data sets.")
@shared.run
@shared.reader
def prior_predictive(
    text: str,
    n: int | None,
    design: str | None,
    form: str,
    plot: str | None,
    report: str | None,
    **options: Any,
) -> None:
    """Simulate data sets from MODEL, each at its own draw from the priors, and summarise them.

    \b
    bayesest prior-predictive "Poisson(mu=Gamma(2, 0.5))" --n 20 --plot expected.png
    """
    check_targets(design, plot=plot, report=report)
    model, frame = _model_and_design(text, n, design, options)
    result = model.prior_predictive(n, frame, **options)
    facts = {"model": repr(model), "seed": result.random_seed}
    deliver(result, facts, result.table.rename_axis("quantity").reset_index(), form, plot, report)
