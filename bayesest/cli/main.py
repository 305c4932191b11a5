"""The command's entry point. Whatever goes wrong with the input ends in one line and status 2."""

import atexit
import gc
import io
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

import bayesest as be
from bayesest.cli.commands import compare, fit, sensitivity, show, study
from bayesest.cli.simulation import prior_predictive, simulate

_FLAGS = {"random_seed": "--seed", "ci_prob": "--ci-prob", "n_jobs": "--jobs"}
_KEYWORDS = (
    "column|weights|censored|event|left_censored|interval|truncated|missing|"
    "estimators|sampler|draws|chains|design|truth|reps|checkpoint|censoring|decision|threshold|measure|parameter|null"
)


@click.group(
    commands=[fit, compare, study, sensitivity, show, simulate, prior_predictive],
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(be.__version__, prog_name="bayesest")
@click.pass_context
def bayesest(context: click.Context) -> None:
    """Maximum likelihood, MAP and Bayes estimates side by side.

    \b
    bayesest fit flips.csv "Bernoulli(p=Beta(2, 2))"
    bayesest compare waits.csv "Gamma()" "Weibull()" "LogNormal()"
    bayesest study "Bernoulli(p=Beta(2, 2))" --truth p=0.1 --n 10,100
    bayesest sensitivity flips.csv "Bernoulli()" "Bernoulli(p=Beta(2, 8))"
    """
    if context.invoked_subcommand is None:
        click.echo(context.get_help())


def reworded(message: object) -> str:
    """The library's message on one line, with the command's options in place of Python's."""
    text = re.sub(r"\s*\n\s*", " ", str(message)).replace("; see .problems", "")
    text = re.sub(rf"(?<![-\w'])({'|'.join(_FLAGS)})\b=?", lambda match: _FLAGS[match[1]], text)
    text = re.sub(r'\b(censored|event|left_censored)=\("(.*?)", "(.*?)"\)', r'\1= "\2=\3"', text)
    return re.sub(
        rf"(?<![-\w'(])({_KEYWORDS}|generator)=(?:\"(\w+)\"|(\d+))?",
        lambda match: f"--{match[1].replace('_', '-')} {match[2] or match[3] or ''}".rstrip(),
        text,
    )


def _show_warning(message: object, *_: Any) -> None:
    click.echo(f"Warning: {reworded(message)}", err=True)


@contextmanager
def _warnings_as_lines() -> Iterator[None]:
    """Show each warning on one line, and then leave a calling program's settings as they were."""
    filters, show = list(warnings.filters), warnings.showwarning
    warnings.simplefilter("default", UserWarning)
    warnings.showwarning = _show_warning  # type: ignore[assignment]
    try:
        yield
    finally:
        warnings.resetwarnings()
        warnings.filters[:], warnings.showwarning = filters, show  # type: ignore[index]


def run() -> None:
    """The process's entry point."""
    # Searching PyMC's modules for cycles, as they load and at exit, would take a second.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    main()


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A label may be beyond the terminal's encoding.
    try:
        with _warnings_as_lines():
            bayesest.main(arguments, "bayesest", standalone_mode=False)
        return
    except (click.Abort, KeyboardInterrupt):
        click.echo("Interrupted.", err=True)
        sys.exit(130)
    except click.ClickException as error:
        message = error.format_message()
    except (be.DataError, be.ModelError) as error:
        message = str(error)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}." if error.filename else str(error)
    click.echo(f"Error: {reworded(message)}", err=True)
    sys.exit(2)
