"""The look that all figures share."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesest.core.errors import ModelError
from bayesest.core.options import TITLES

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type Drawing = Callable[[Any], None]
"""Draws one panel in the axes that it is given."""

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


def level_colours(count: int) -> list[Any]:
    """For groups, or a factor's levels."""
    from matplotlib import colormaps

    if count <= len(OTHERS):
        return list(OTHERS[:count])
    pairs = [colormaps["tab20"](i) for i in range(20)]
    return [(pairs[::2] + pairs[1::2])[i % len(pairs)] for i in range(count)]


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


def draw(
    drawings: Sequence[Drawing],
    title: str,
    ax: Any = None,
    columns: int = 3,
    size: tuple[float, float] = (3.7, 2.9),
) -> "Figure":
    """The panels in a new figure, or in a user's axes. A single `ax` gets the first panel."""
    from matplotlib.axes import Axes

    if ax is None:
        figure, axes = panels(len(drawings), columns, size)
    else:
        axes = list(np.ravel(np.array(ax, dtype=object)))
        if not axes or not all(isinstance(each, Axes) for each in axes):
            raise ModelError(f"ax must be Matplotlib axes, or a list of them, not {ax!r:.60}.")
        if 1 < len(axes) < len(drawings):
            raise ModelError(f"This figure has {len(drawings)} panels, and ax= has {len(axes)} axes.")
        figure = axes[0].get_figure(root=True)
    for each, drawing in zip(axes, drawings, strict=False):
        drawing(each)
    if ax is None:
        return finish(figure, title)
    if entries := _legend_entries(axes[: len(drawings)]):
        axes[0].legend(entries.values(), entries, frameon=False, fontsize=8)
    return shown_once(figure)


def shown_once(figure: "Figure") -> "Figure":
    """A notebook shows a cell's last value, and then every open figure. So this one closes on being shown."""
    vars(figure)["_repr_mimebundle_"] = partial(_close_if_inline, figure)
    return figure


def _close_if_inline(figure: "Figure", **_: Any) -> dict:
    import matplotlib.pyplot as plt

    if plt.get_backend().endswith("inline"):
        plt.close(figure)
    return {}  # IPython goes on to its usual formats.


def _legend_entries(axes: Sequence[Any]) -> dict[str, Any]:
    return {
        label: handle for ax in axes for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
    }


def label_ticks(axis: Any, labels: Sequence[object], most: int, length: int, **look: Any) -> None:
    """Name the positions 0, 1, 2 and so on, or at `most` so many of them, evenly spaced."""
    step = -(-len(labels) // most)
    axis.set_ticks(range(0, len(labels), step), [plain(label, length) for label in labels[::step]], **look)


def log_axis(ax: Any, which: str = "x") -> None:
    """A log scale whose ticks are plain numbers where those are short. Call it once the data are drawn."""
    from matplotlib import ticker

    ax.set(**{f"{which}scale": "log"})
    axis = getattr(ax, f"{which}axis")
    lower, upper = axis.get_view_interval()
    decades = np.log10(upper / lower)
    axis.set_major_locator(
        ticker.MaxNLocator(5)
        if decades < 0.8
        else ticker.LogLocator(subs=(1, 2, 5) if decades < 2.2 else (1,), numticks=6)
    )
    if decades < 2.2 or 1e-4 < lower < upper < 1e6:
        axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(ticker.NullFormatter())


def finish(figure: "Figure", title: str = "") -> "Figure":
    """Add the title, and one legend for all the axes."""
    if entries := _legend_entries(figure.axes):
        columns = min(len(entries), int(figure.get_figwidth() / (0.65 + 0.065 * max(map(len, entries)))) or 1)
        columns = -(-len(entries) // -(-len(entries) // columns))  # Rows of even length.
        figure.legend(
            entries.values(), entries, loc="outside lower center", ncols=columns, frameon=False, fontsize=9
        )
    if title:
        figure.suptitle(plain(title, int(11 * figure.get_figwidth())), fontsize=11)
    return shown_once(figure)


def spread(position: int, count: int, width: float = 0.5) -> float:
    """The offset that sets one of several markers beside the others."""
    return width * (position - (count - 1) / 2) / max(count, 1)


def some_rows(count: int, most: int = 3000) -> Any:
    """The rows to draw, when there are too many for a scatter plot."""
    return (
        np.sort(np.random.default_rng(0).choice(count, most, replace=False)) if count > most else slice(None)
    )
