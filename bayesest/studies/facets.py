"""A study's panels, on a grid that may have gaps, under a title of several lines; and each method's look."""

import itertools
from collections.abc import Collection, Sequence
from operator import methodcaller
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesest.core.errors import ModelError
from bayesest.reporting import style
from bayesest.studies.display import Display

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_PANELS = 60
_MARKERS, _DASHES = "so^Dv<>P", ("-", "--", "-.", ":")


def looks(display: Display) -> dict[str, dict[str, Any]]:
    """ML, MAP and Bayes keep their colours. Other methods, and further models, take the rest in turn."""
    found, usual = dict[str, dict[str, Any]](), {"ml": 0, "map": 1, "mean": 2}
    places = [usual.pop(s.kind, None) for s in display.methods.values()]
    spare = itertools.cycle([i for i in (4, 3, 5, 6, 2, 1, 0, 7) if i not in places])
    for i, (name, place) in enumerate(zip(display.methods, places, strict=True)):
        colour = next(spare) if place is None else place
        found[name] = {
            "color": style.PALETTE[colour],
            "marker": _MARKERS[colour],
            "label": style.plain(name, 40),
        }
        # Earlier lines are thicker, so that methods that agree can all be seen.
        found[name] |= {
            "linestyle": _DASHES[i % 4],
            "linewidth": 1.9 - 0.2 * min(i, 3),
            "markersize": 5 - min(i, 3) / 2,
        }
    return found


def suits_logs(values: Any, ratio: float) -> bool:
    """Whether the values span more than this ratio, and crowd at their low end."""
    least, middle, most = np.quantile(np.unique(np.array(values, dtype=float)), [0, 0.5, 1])
    return bool(0 < ratio * least < most and middle < most / 3)


def grid(keys: list[tuple], present: Collection[tuple], facets: int) -> tuple[list[tuple | None], int]:
    """The keys that are present, in rows by all but their last item and in columns by that; and how many columns."""
    rows = list(dict.fromkeys(key[:-1] for key in keys if key in present))
    columns = list(dict.fromkeys(key[-1] for key in keys if key in present))
    if len(rows) > 1 and 1 < len(columns) <= 6:
        return [key if (key := (*row, last)) in present else None for row in rows for last in columns], len(
            columns
        )
    return [key for key in keys if key in present], facets if len(columns) == 1 and 1 < facets <= 5 else 3


def draw(
    drawings: Sequence[style.Drawing | None],
    title: Sequence[str],
    ax: Any,
    columns: int = 3,
    size: tuple[float, float] = (3.3, 2.6),
) -> "Figure":
    """As `style.draw` does. None leaves a gap in a new figure, and a user's figure gets no title."""
    if not (present := [each for each in drawings if each]):
        raise ModelError("There is nothing to draw: no estimator has a value of what was asked for.")
    if ax is not None:
        return style.draw(present, "", ax)
    if len(drawings) > (most := _MOST_PANELS // columns * columns):
        drawings, title = drawings[:most], [*title, f"The first {most} of {len(drawings):,} panels"]
    size = (5.5, 3.3) if len(drawings) == 1 else size
    figure = style.draw([each or methodcaller("remove") for each in drawings], "", None, columns, size)
    text = "\n".join(style.plain(line, int(12 * figure.get_figwidth())) for line in title if line)
    if len(present) == 1:
        figure.axes[0].set_title(f"{figure.axes[0].get_title()}\n{text}".strip(), fontsize=10)
    elif text:
        figure.suptitle(text, fontsize=10)
    return figure
