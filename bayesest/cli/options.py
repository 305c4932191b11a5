"""The options that the commands share."""

from collections.abc import Callable
from typing import Any

import click

INPUT = click.Path(exists=True, dir_okay=False, allow_dash=True)
_FLAG = "NAME[=LABEL]"


def _together(*options: Callable) -> Callable:
    def decorate(command: Callable) -> Callable:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _names(_context: click.Context, _option: click.Parameter, text: str) -> list[str]:
    return text.lower().replace(",", " ").split()


def _one_or_more(_context: click.Context, _option: click.Parameter, names: tuple[str, ...]) -> Any:
    return list(names) if len(names) > 1 else next(iter(names), None)


def _end(text: str) -> float | str | None:
    if text.strip().lower() in ("", "none"):
        return None
    if text.startswith("--"):
        raise click.BadParameter(f"give two ends before {text}. Write none for an open one.")
    try:
        return float(text)
    except ValueError:
        return text


def _ends(_context: click.Context, _option: click.Parameter, texts: tuple[str, str] | None) -> Any:
    return texts and tuple(map(_end, texts))


def _separator(_context: click.Context, _option: click.Parameter, text: str | None) -> str | None:
    sep = {"tab": "\t", r"\t": "\t", "space": " "}.get(text or "", text)
    if sep is not None and (len(sep) != 1 or sep in '"\r\n'):
        raise click.BadParameter("give one character, or 'tab' or 'space'.")
    return sep


estimators = click.option(
    "--estimators", metavar="LIST", default="ml,map,bayes", callback=_names, help="Some of ml,map,bayes."
)

study = _together(
    click.option(
        "--estimators",
        metavar="LIST",
        default="ml,map,bayes",
        callback=_names,
        help="Some of ml,wald,map,bayes,median,linex(A),entropy(C).",
    ),
    click.option(
        "--estimand", metavar="NAME=TEXT", multiple=True, help='Such as "odds=p / (1 - p)". Repeatable.'
    ),
    click.option("--decision", metavar="TEXT", help='A statement to weigh, such as "coef[x] > 0".'),
    click.option("--threshold", type=float, help="The probability at which the decision is yes."),
)

kind = click.option(
    "--kind", metavar="NAME", help="Of --plot, such as survival for a fit, or zip for a study."
)

view = _together(
    click.option(
        "--measure", metavar="NAME", multiple=True, help="For --plot, LaTeX and Markdown. Repeatable."
    ),
    click.option("--parameter", metavar="NAME", multiple=True, help="Likewise, which parameter. Repeatable."),
    kind,
)

data = _together(
    click.option(
        "--column",
        metavar="NAME",
        multiple=True,
        callback=_one_or_more,
        help="The column to fit. Repeat it for MvNormal and Multinomial.",
    ),
    click.option("--weights", metavar="NAME", help="The column that says how often each row was seen."),
    click.option("--censored", metavar=_FLAG, help="The column that is true, or LABEL, for a lower bound."),
    click.option("--event", metavar=_FLAG, help="The opposite of --censored, as in --event status=F."),
    click.option("--left-censored", metavar=_FLAG, help="Likewise for an upper bound: a detection limit."),
    click.option(
        "--interval",
        nargs=2,
        metavar="LOWER UPPER",
        callback=_ends,
        help="The columns between which each value lies. An empty cell is an open end.",
    ),
    click.option(
        "--truncated",
        nargs=2,
        metavar="LOWER UPPER",
        callback=_ends,
        help="Only values within these could be recorded. Each is a number, a column or none.",
    ),
    click.option(
        "--missing",
        type=click.Choice(["error", "drop"]),
        default="error",
        help="What to do about rows with a missing value.  [default: error]",
    ),
    click.option("--draws", type=int, default=1000, show_default=True, help="Posterior draws per chain."),
    click.option("--chains", type=int, default=4, show_default=True, help="The number of chains."),
)

answers = _together(
    click.option("--quantile", metavar="Q", multiple=True, help="The population's quantile. Repeatable."),
    click.option("--survival", metavar="X", multiple=True, help="Its share above X. Repeatable."),
    click.option("--hazard", metavar="X", multiple=True, help="Its hazard at X. Repeatable."),
    click.option("--mean", is_flag=True, help="Its mean."),
)

output = _together(
    click.option(
        "--format",
        "form",
        type=click.Choice(["table", "csv", "json", "latex", "markdown"], case_sensitive=False),
        default="table",
        help="Of standard output. CSV and JSON are unrounded.",
    ),
    click.option("--plot", metavar="FILE", help="Write the figure, as .png, .svg or .pdf."),
    click.option("--report", metavar="FILE", help="Write a self-contained HTML report."),
)

seed = click.option("--seed", "random_seed", type=int, help="Makes the run repeatable.")

design = click.option("--design", type=INPUT, help="The predictors of a regression.")

run = _together(
    click.option(
        "--ci-prob", type=float, default=0.95, show_default=True, help="The intervals' probability."
    ),
    seed,
    output,
)

reader = _together(
    click.option(
        "--sep", metavar="CHAR", callback=_separator, help="The separator: a character, tab or space."
    ),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--encoding", metavar="NAME", default="utf-8", help="Such as cp1252.  [default: utf-8]"),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook."),
    click.option("--header", metavar="LINE", type=click.IntRange(0), help="The line of names; 0 for none."),
    click.option("--footer", metavar="ROWS", type=click.IntRange(0), help="Rows to leave out at the end."),
    click.option("--na", metavar="TEXT", multiple=True, help="Text that means missing. Repeatable."),
    click.option("--labels", metavar="NAME", multiple=True, help="A column to keep as text. Repeatable."),
)
