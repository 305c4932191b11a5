"""Panels in a figure of our own, or in the axes that a user gave."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesest.core.errors import ModelError
from bayesest.reporting import style

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PANELS = 60


class Facets[T]:
    """Pairs each panel's subject with its axes. A single `ax` gets the first subject, and None leaves a gap."""

    def __init__(
        self, subjects: Sequence[T | None], ax: Any, columns: int = 3, size: tuple[float, float] = (3.3, 2.6)
    ) -> None:
        from matplotlib.axes import Axes

        if not (present := [each for each in subjects if each is not None]):
            raise ModelError("There is nothing to draw: no estimator has a value of what was asked for.")
        self._own, self._cut = ax is None, ""
        subjects = subjects if ax is None else present
        if ax is None:
            if len(subjects) > (most := MOST_PANELS // columns * columns):
                subjects, self._cut = subjects[:most], f"The first {most} of {len(subjects):,} panels"
            size = (5.5, 3.3) if len(subjects) == 1 else size
            self.figure, axes = style.panels(len(subjects), columns, size)
        else:
            axes = list(np.ravel(np.array(ax, dtype=object)))
            if not axes or not all(isinstance(each, Axes) for each in axes):
                raise ModelError(f"ax must be Matplotlib axes, or a list of them, not {ax!r:.60}.")
            if 1 < len(axes) < len(subjects):
                raise ModelError(f"This figure has {len(subjects)} panels, and ax= has {len(axes)} axes.")
            self.figure = axes[0].get_figure(root=True)
        self.panels = [(ax, each) for ax, each in zip(axes, subjects, strict=False) if each is not None]
        for gap in (ax for ax, each in zip(axes, subjects, strict=False) if each is None):
            gap.remove()

    def finish(self, *lines: str) -> "Figure":
        """A user's figure gets a legend in its first axes, and is otherwise left alone."""
        if not self._own:
            if (first := self.panels[0][0]).get_legend_handles_labels()[1]:
                first.legend(frameon=False, fontsize=8)
            return self.figure
        most = int(12 * self.figure.get_figwidth())
        if title := "\n".join(style.plain(line, most) for line in (*lines, self._cut) if line):
            if len(self.panels) > 1:
                self.figure.suptitle(title, fontsize=10)
            else:
                only = self.panels[0][0]
                only.set_title(f"{only.get_title()}\n{title}".strip(), fontsize=10)
        return style.finish(self.figure)
