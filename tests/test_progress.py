"""Long work shows that it is going on, where someone is watching."""

import io
import sys
import time

import pytest

import bayesest as be
from bayesest.inference import progress


@pytest.mark.parametrize(
    ("is_terminal", "progressbar", "is_shown"),
    [(True, True, True), (True, False, False), (False, True, False)],
)
def test_a_long_step_shows_a_clock(is_terminal, progressbar, is_shown, monkeypatch):
    fit, screen = be.Normal().fit([1, 2, 4], estimators="ml", progressbar=progressbar), io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(progress, "_CLOCK_DELAY", 0.01)
    monkeypatch.setattr(progress, "_TICK", 0.01)
    pauses = [0.3]

    def slow(mu):
        time.sleep(pauses.pop() if pauses else 0)
        return mu

    assert fit.derive(slow=slow)["ml"].item() == pytest.approx(7 / 3)
    assert ("Finding limits: 00:0" in screen.getvalue()) == is_shown


def test_groups_show_a_clock(monkeypatch):
    groups = be.Poisson().fit_groups({"g": [1, 1, 2, 2], "y": [1, 3, 4, 8]}, by="g", estimators="ml")
    screen, pauses = io.StringIO(), [0.3]
    screen.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(progress, "_CLOCK_DELAY", 0.01)
    monkeypatch.setattr(progress, "_TICK", 0.01)

    def slow(fits):
        time.sleep(pauses.pop() if pauses else 0)
        return fits[2]["mu"] / fits[1]["mu"]

    assert groups.derive(slow=slow)["ml"].item() == pytest.approx(3)
    assert "Finding limits: 00:0" in screen.getvalue()
