"""Panels that show a model's law: its marginals and its observables' histograms."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from flemingviot.plots.figures import label_states
from flemingviot.plots.planes import draw_plane
from flemingviot.runs.result import Result

Panel = Callable[[Axes], None]

_MOST_STEPS = 3000
_MOST_PANELS, _MOST_MARGINALS = 4, 2
_BAND = "± 2 standard errors"


def lay_out(figure: Figure, panels: list[Panel]) -> None:
    """Size the figure, and draw the panels on it."""
    columns = 2 if len(panels) == 4 else min(max(len(panels), 1), 3)
    rows = max(1, math.ceil(len(panels) / columns))
    figure.set_size_inches(max(7.0, 5.4 * columns), 4.2 * rows)
    for number, panel in enumerate(panels, 1):
        panel(figure.add_subplot(rows, columns, number))


def law_panels(result: Result) -> list[Panel]:
    """A map if there is one, the most lopsided marginals, and then histograms."""
    marginals = result.summary.get("marginals", ())
    names = [name for name in marginals if np.isfinite(getattr(result, name)).all()]
    names = [name for name in names if getattr(result, name).size > 1]
    planes = [name for name in names if getattr(result, name).ndim == 2]
    lines = sorted(set(names) - set(planes), key=lambda name: -_skew(getattr(result, name)))
    names = planes[:1] + lines
    names = names[:_MOST_MARGINALS] + [f"{name}_histogram" for name in result.observables]
    return [
        partial(draw_plane if name in planes else _panel, result, name)
        for name in names[:_MOST_PANELS]
    ]


def _skew(density: np.ndarray) -> float:
    """Its size. In many dimensions, the axis that leads out is the one that is not Gaussian."""
    shares = np.abs(density) / (np.abs(density).sum() or 1.0)
    offsets = np.arange(len(shares)) - shares @ np.arange(len(shares))
    return float(abs(shares @ offsets**3) / (shares @ offsets**2 + 1e-9) ** 1.5)


def draw_steps(
    axes: Axes, centres: np.ndarray, law: np.ndarray, errors: np.ndarray, most: float = 1.0
) -> None:
    """A law on evenly spaced cells, with at `most` so much in each. Tiny values get a log scale."""
    # More cells than pixels: show the mean over each run of neighbours.
    starts = np.unique(np.linspace(0, len(law), _MOST_STEPS, endpoint=False).astype(int))
    borders = np.append(starts, len(law))
    width = centres[1] - centres[0] if len(centres) > 1 else 1.0
    edges = centres[0] + width * (borders - 0.5)
    law, error = (np.add.reduceat(v, starts) / np.diff(borders) for v in (law, errors))
    if np.any(error > 0):
        low = np.maximum(law - 2 * error, 0)
        band = axes.stairs(np.minimum(law + 2 * error, most), edges, baseline=low, fill=True)
        band.set(color="C1", alpha=0.5, label=_BAND)
        axes.legend(frameon=False)
    axes.stairs(law, edges, baseline=None, color="C0", linewidth=1.2 if len(law) < 300 else 0.5)
    seen = law[law > 0]
    if len(seen) and np.quantile(seen, 0.2) < 1e-3 * seen.max():
        axes.set_yscale("log")
        axes.set_ylim(max(seen.min() / 3, seen.max() * 1e-40), seen.max() * 3)
    else:
        axes.set_ylim(0, 1.2 * seen.max(initial=1e-300) if len(seen) else 1)


def _panel(result: Result, name: str, axes: Axes) -> None:
    """The names of arrays are made of letters, digits and _, so none can be read as markup."""
    (dimensions, values), errors = result.variables[name], getattr(result, f"{name}_se")
    places = [getattr(result, dimension) for dimension in dimensions]
    titles = [dimension.rpartition("_")[0] or dimension for dimension in dimensions]
    label = "probability" if name.endswith("_histogram") else name.replace("_", " ")
    label = "density" if name.startswith("density_") else label
    most = 1.0 if label.endswith("probability") else math.inf
    if places[0].dtype.kind == "f":
        draw_steps(axes, places[0], values, errors, most)
        axes.set(xlabel=titles[0], ylabel=label)
    else:
        _ranked(axes, places[0], values, errors, most)
        axes.set(xlabel=f"{titles[0]}, from the highest to the lowest", ylabel=label)


def _ranked(
    axes: Axes, labels: np.ndarray, values: np.ndarray, errors: np.ndarray, most: float
) -> None:
    order = np.argsort(-values, kind="stable")
    ranks = np.unique(np.linspace(0, len(order) - 1, _MOST_STEPS).astype(int))
    shown = order[ranks]
    reach = 2 * np.nan_to_num(errors[shown])
    if reach.any():
        least = 0.0 if values.min() >= 0 else -math.inf
        band = np.clip([values[shown] - reach, values[shown] + reach], least, most)
        axes.vlines(ranks, *band, color="C1", label=_BAND)
        axes.legend(frameon=False)
    axes.plot(ranks, values[shown], ".", markersize=6 if len(order) < 100 else 2)
    if values.min() >= 0:
        axes.set_ylim(bottom=0)
    if len(order) <= 20:
        label_states(axes, labels[order])
