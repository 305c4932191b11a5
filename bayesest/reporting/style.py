"""The look that all figures share."""

from typing import TYPE_CHECKING, Any

import numpy as np

from bayesest.core.options import TITLES

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#000000", "#999999")
"""Okabe and Ito's colours, which colour-blind readers can tell apart. The first three are the estimators'."""
OTHERS = PALETTE[3:] + PALETTE[:3]
"""For classes, models and priors."""
GREY, LIGHT = "#555555", "#cfcfcf"
_DASHES, _MARKERS = ("--", "-.", "-", ":"), "so^Dv<>P"


def look(estimator: str, position: int = 0, marker: bool = False) -> dict[str, Any]:
    """An estimator's colour, line and legend entry. A user's own estimator goes by its `position`."""
    i = list(TITLES).index(estimator) if estimator in TITLES else 3 + position % 5
    style: dict[str, Any] = {
        "color": PALETTE[i],
        "linestyle": _DASHES[min(i, 3)],
        "label": TITLES.get(estimator, plain(estimator)),
    }
    style["zorder"] = 3 - i / 10  # Where they coincide, the dashes show on top of the solid line.
    return style | ({"marker": _MARKERS[i], "markersize": 4.5} if marker else {})


def model_look(label: object, position: int, marker: bool = False) -> dict[str, Any]:
    """The same for one of several models. The first has the solid line."""
    style: dict[str, Any] = {
        "color": OTHERS[position % len(OTHERS)],
        "linestyle": ("-", "--", "-.", ":")[position % 4],
        "label": plain(label),
    }
    return style | ({"marker": _MARKERS[position % len(_MARKERS)], "markersize": 4.5} if marker else {})


def plain(label: object, most: int = 60) -> str:
    """Users' text in a form that Matplotlib neither typesets as mathematics nor hides from a legend."""
    text = str(label)
    text = (text if len(text) <= most else text[: most - 3] + "...").replace("$", r"\$")
    return " " + text if text.startswith("_") else text


def panels(
    count: int, columns: int = 3, size: tuple[float, float] = (3.7, 2.9)
) -> tuple["Figure", list[Any]]:
    """A figure with `count` axes."""
    import matplotlib.pyplot as plt  # Half a second that a fit without a figure need not pay.

    columns = 2 if count == 4 and columns == 3 else min(count, columns)
    rows = -(-count // columns)
    figure = plt.figure(figsize=(max(size[0] * columns, 5.5), size[1] * rows + 0.6), layout="constrained")
    axes = [figure.add_subplot(rows, columns, i + 1) for i in range(count)]
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
        ax.tick_params(labelsize=9)
        ax.locator_params(nbins=5)
    return figure, axes


def finish(figure: "Figure", title: str = "") -> "Figure":
    """Add the title, and one legend for all the axes."""
    entries = {
        label: handle
        for ax in figure.axes
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    if entries:
        columns = min(len(entries), int(figure.get_figwidth() / (0.65 + 0.065 * max(map(len, entries)))) or 1)
        columns = -(-len(entries) // -(-len(entries) // columns))  # Rows of even length.
        figure.legend(
            entries.values(), entries, loc="outside lower center", ncols=columns, frameon=False, fontsize=9
        )
    if title:
        figure.suptitle(plain(title, int(11 * figure.get_figwidth())), fontsize=11)
    return figure


def spread(position: int, count: int, width: float = 0.5) -> float:
    """The offset that sets one of several markers beside the others."""
    return width * (position - (count - 1) / 2) / max(count, 1)


def some_rows(count: int, most: int = 3000) -> Any:
    """The rows to draw, when there are too many for a scatter plot."""
    return (
        np.sort(np.random.default_rng(0).choice(count, most, replace=False)) if count > most else slice(None)
    )
