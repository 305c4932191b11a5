"""The commands. Each imports the library only once its options and files have passed their checks."""

from typing import Any

import click

import bayesest as be
from bayesest.cli import options as shared
from bayesest.cli.output import check_targets, deliver, view_from


@click.command(short_help="Estimate a model's parameters from a file.")
@click.argument("file", type=shared.INPUT)
@click.argument("text", metavar="MODEL")
@shared.data
@click.option("--by", metavar="NAME", multiple=True, help="Fit each group of this column. Repeatable.")
@shared.estimators
@shared.answers
@click.option(
    "--loss", "losses", metavar="LOSS", multiple=True, help="absolute, linex(A) or entropy(C). Repeatable."
)
@click.option("--evidence", is_flag=True, help="The log evidence, under proper priors.")
@click.option(
    "--effects", metavar="FACTOR", multiple=True, help="Add this factor's group effects. Repeatable."
)
@click.option("--sampler", type=click.Choice(["auto", "nuts"]), default="auto", help="nuts forces NUTS.")
@shared.run
@click.option("--save", metavar="FILE", help="Write the fit as netCDF, for bayesest.load and ArviZ.")
@shared.kind
@shared.reader
def fit(
    file: str,
    text: str,
    by: tuple[str, ...],
    losses: tuple[str, ...],
    evidence: bool,
    form: str,
    plot: str | None,
    report: str | None,
    save: str | None,
    kind: str | None,
    **options: Any,
) -> None:
    """Estimate MODEL's parameters from FILE by ML, MAP and the posterior mean.

    FILE is delimited text, a workbook or Parquet; - is standard input. A parameter of MODEL is left
    out (flat prior), a number (known), or a prior.

    \b
    bayesest fit nile.csv "Normal(mu=Normal(1000, 200))" --column volume
    bayesest fit gehan.csv "Weibull()" --column weeks --censored censored --by arm
    bayesest fit parts.csv "Weibull()" --interval last_ok found_failed --quantile 0.1
    bayesest fit engel.csv "LinearRegression('foodexp ~ income')" --report engel.html
    """
    if by and save:
        raise click.UsageError("--save writes one fit, so it cannot be used with --by.")
    check_targets(file, plot=plot, report=report, save=save)
    import pandas as pd

    from bayesest.cli import answers, arguments, inputs
    from bayesest.core.losses import as_loss
    from bayesest.reporting.tables import lines_of

    model, asked = arguments.parse_model(text), answers.asked_in(options)
    rules = [*map(as_loss, losses)]
    frame = inputs.data_for([model], file, options, by)
    result: Any
    if by:
        result = model.fit_groups(frame, by=list(by), **options)
        first, table = next(iter(result.values())), result.summary()
        facts = {"seed": first.random_seed}
    else:
        result = model.fit(frame, **options)
        table = result.summary().rename_axis("parameter")
        facts = {"n": result.n, "seed": result.random_seed}
    further = answers.further_columns(result, rules, evidence) if rules or evidence else table[[]]
    table = table.assign(**{name: further[name].to_numpy() for name in further})
    facts = {"model": repr(model), **facts, "ci_prob": options["ci_prob"], "problems": result.problems}
    extra = answers.table(result, asked, by)
    table = pd.concat([table, extra]).reset_index(allow_duplicates=True)
    deliver(result, facts, table, form, plot, report, {"kind": kind} if kind else {})
    if form == "table" and not further.empty:
        click.echo("\n".join(["", *lines_of(further)]))
    if form == "table" and asked:
        click.echo(answers.text(extra, asked, options))
    if save:
        result.save(save)


@click.command(short_help="Fit several models to a file, and rank them.")
@click.argument("file", type=shared.INPUT)
@click.argument("texts", metavar="[LABEL=]MODEL...", nargs=-1, required=True)
@shared.data
@shared.estimators
@shared.run
@shared.reader
def compare(
    file: str, texts: tuple[str, ...], form: str, plot: str | None, report: str | None, **options: Any
) -> None:
    """Fit each MODEL to FILE, and rank them by AIC, BIC, leave-one-out and evidence. Nested models are tested too.

    \b
    bayesest compare gehan.csv "Exponential()" "Weibull()" --column weeks --censored censored
    """
    check_targets(file, plot=plot, report=report)
    from bayesest.cli import arguments, inputs

    models = arguments.labelled_models(texts)
    frame = inputs.data_for(models.values(), file, options)
    result = be.compare_models(models, frame, **options)
    facts = {"models": result.models, "seed": result.random_seed, "problems": result.problems}
    against = {label: test.against for label, test in result.tests.items()}
    table = result.table.assign(lr_against=result.table.index.map(against.get)).reset_index()
    deliver(result, facts, table, form, plot, report)


@click.command(short_help="Compare the estimators on simulated data.")
@click.argument("texts", metavar="[LABEL=]MODEL...", nargs=-1, required=True)
@click.option("--truth", metavar="NAME=VALUE", multiple=True, help="A true value or a grid; or 'prior'.")
@click.option("--n", "sizes", metavar="LIST", multiple=True, help="Sample sizes, such as 10,100.")
@click.option(
    "--reps", metavar="N", default="1000", show_default=True, help="Data sets for each; or 'exact'."
)
@shared.design
@click.option("--generator", metavar="MODEL", help="Simulate from this model instead.")
@click.option(
    "--censoring", metavar="TEXT", help='A time, "AfterFailures(0.8)", or a MODEL of censoring times.'
)
@shared.study
@click.option("--jobs", "n_jobs", type=int, default=1, help="Worker processes; -1 for one per core.")
@click.option("--checkpoint", metavar="FOLDER", help="Keep finished work here, and resume from it.")
@shared.run
@shared.view
@click.option("--save", metavar="FILE", help="Write the study, for bayesest show and bayesest.load.")
@shared.reader
def study(
    texts: tuple[str, ...],
    truth: tuple[str, ...],
    sizes: tuple[str, ...],
    design: str | None,
    generator: str | None,
    reps: str,
    censoring: str | None,
    save: str | None,
    form: str,
    plot: str | None,
    report: str | None,
    **options: Any,
) -> None:
    """Measure each estimator's bias, variance, MSE and coverage on data simulated from known values.

    \b
    bayesest study "Bernoulli(p=Beta(2, 2))" --truth p=0.1,0.3,0.5 --n 10,100
    bayesest study "flat=Normal()" "firm=Normal(mu=Normal(0, 1))" --truth mu=0,sigma=2 --n 8
    bayesest study "Weibull()" --truth alpha=1.5,beta=10 --n 20 --censoring "AfterFailures(0.8)" \\
        --estimand "R(5)=exp(-(5/beta)^alpha)" --estimators "ml,bayes,linex(1)" --format latex
    """
    if not sizes and not design:
        raise click.UsageError("Give the sample sizes, as in --n 10,100.")
    if (options["threshold"] is None) != (options["decision"] is None):
        raise click.UsageError(
            '--decision and --threshold go together, as in --decision "p > 0.5" --threshold 0.95.'
        )
    check_targets(design, plot=plot, report=report, save=save)
    from bayesest.cli import arguments, inputs

    models, dialect = arguments.labelled_models(texts), inputs.dialect_from(options)
    view, asked = view_from(options), arguments.functions_from(options)
    source = [arguments.parse_model(generator)] if generator else []
    frame = inputs.design_for([*models.values(), *source], design, dialect) if design else None
    result = be.compare_estimators(
        models if len(models) > 1 else next(iter(models.values())),
        truth=arguments.truth_from(truth),
        n=arguments.numbers("--n", sizes) or None,
        design=frame,
        generator=source[0] if source else None,
        reps=int(reps) if reps.lstrip("-").isdecimal() else reps.lower(),
        censoring=arguments.censoring(censoring),
        **asked,
        **options,
    )
    if save:
        result.save(save)
    _deliver_study(result, {"models": models}, form, plot, report, view)


def _deliver_study(result: Any, facts: dict[str, Any], form: str, *rest: Any) -> None:
    facts, table = facts | {"seed": result.random_seed, "problems": result.problems}, result.table
    if form == "json":
        facts |= {"differences": result.differences, "risk": result.risk, "decisions": result.decisions}
    elif len(result.decisions):
        keys = [name for name in ("model", "n", "point") if name in table]
        table = table.merge(result.decisions[[*keys, "rate", "rate_mcse"]], on=keys)
    deliver(result, facts, table, form, *rest)


@click.command(short_help="Show a saved study or fit.")
@click.argument("file", type=click.Path(exists=True, dir_okay=False))
@shared.output
@shared.view
def show(file: str, form: str, plot: str | None, report: str | None, **options: Any) -> None:
    """Print or draw what --save wrote to FILE, without running it again.

    \b
    bayesest show weibull.study --measure rmse --measure coverage --format latex
    """
    check_targets(file, plot=plot, report=report)
    result, view = be.load(file), view_from(options)
    if isinstance(result, be.Study):
        return _deliver_study(result, {}, form, plot, report, view)
    if view.keys() - {"kind"}:
        raise click.UsageError(f"--{next(iter(view))} is for a study, and {file} holds a fit.")
    facts = {"model": repr(result.model), "seed": result.random_seed, "problems": result.problems}
    deliver(result, facts, result.summary().rename_axis("parameter").reset_index(), form, plot, report, view)


@click.command(short_help="See how far the prior moves the answer.")
@click.argument("file", type=shared.INPUT)
@click.argument("texts", metavar="[LABEL=]MODEL...", nargs=-1, required=True)
@click.option("--values", metavar="LIST", multiple=True, help="Numbers to put in place of {} in one MODEL.")
@click.option("--null", metavar="MODEL", help="Give each prior's Bayes factor against this model.")
@shared.study
@shared.data
@shared.run
@shared.view
@shared.reader
def sensitivity(
    file: str,
    texts: tuple[str, ...],
    values: tuple[str, ...],
    null: str | None,
    form: str,
    plot: str | None,
    report: str | None,
    **options: Any,
) -> None:
    """Fit FILE under several priors, and compare each with the first.

    \b
    bayesest sensitivity flips.csv "flat=Bernoulli()" "sceptic=Bernoulli(p=Beta(2, 8))"
    bayesest sensitivity flips.csv "Bernoulli(p=Beta({}, {}))" --values 1,10,100 \\
        --decision "p > 0.5" --threshold 0.95
    """
    if options["threshold"] is not None and options["decision"] is None:
        raise click.UsageError('--threshold needs a --decision, such as "p > 0.5".')
    if bool(values) != any("{}" in text for text in texts) or (values and len(texts) > 1):
        raise click.UsageError("A sweep takes --values, and one MODEL with {} where each value goes.")
    check_targets(file, plot=plot, report=report)
    from bayesest.cli import arguments, inputs

    def swept(value: float) -> Any:
        return arguments.parse_model(texts[0].replace("{}", f"({value})"))

    sweep = arguments.numbers("--values", values)
    models: dict[Any, Any] = {value: swept(value) for value in sweep} or arguments.labelled_models(texts)
    decision, view, asked = options["decision"], view_from(options), arguments.functions_from(options)
    nulls = [arguments.parse_model(null)] if null else []
    frame = inputs.data_for([*models.values(), *nulls], file, options)
    asked |= {"null": nulls[0]} if nulls else {}
    result = be.prior_sensitivity(swept if sweep else models, frame, values=sweep or None, **asked, **options)
    facts = {"models": models, "seed": result.random_seed, "problems": result.problems}
    facts, table = facts | {"conflicts": result.conflicts}, result.table
    if decision:
        facts |= {"decision": decision, "decisions": result.decisions, "tipping_point": result.tipping_point}
        table = table.merge(result.decisions.rename(columns={"mcse": "probability_mcse"}), on="prior")
    if null:
        facts, table = facts | {"evidence": result.evidence}, table.merge(result.evidence, on="prior")
    deliver(result, facts, table, form, plot, report, view)
