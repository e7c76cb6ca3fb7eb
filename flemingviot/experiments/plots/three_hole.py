"""Maps of the estimate, the mean and the variance at each length, and the trends below them."""

import numpy as np
from matplotlib.figure import Figure, SubFigure

from flemingviot.experiments.plots.style import GUIDE, boxes, draw_fit, legend, mark_ends, series
from flemingviot.experiments.result import ExperimentResult
from flemingviot.experiments.three_hole import PUBLISHED_ACCEPTANCE, PUBLISHED_CONDITION


def draw(result: ExperimentResult, figure: Figure) -> None:
    figure.set_size_inches(13, 9.2)
    above, below = figure.subfigures(2, height_ratios=[1.75, 1], squeeze=False)[:, 0]
    _maps(result, above)
    _trends(result, below)
    figure.suptitle(f"The three-hole chain: flat prior, {result.draws:,} draws at each length N")


def _maps(result: ExperimentResult, figure: SubFigure) -> None:
    scaled = np.where(result.variance > 0, result.variance, np.nan) * result.steps[:, None, None]
    committor = {"cmap": "RdBu_r", "vmin": 0, "vmax": 1}
    spread = {"cmap": "viridis", "vmin": 0, "vmax": np.nanmax(scaled)}
    layers = {
        "estimate": (result.estimate, committor),
        "posterior mean": (result.mean, committor),
        "N × variance": (scaled, spread),
    }
    ends = [(result.x[k // len(result.y)], result.y[k % len(result.y)]) for k in result.ends]
    grid = figure.subplots(len(layers), len(result.steps), sharex=True, sharey=True)
    for row, (name, (maps, style)) in zip(grid, layers.items(), strict=True):
        for axes, values in zip(row, maps, strict=True):
            layer = boxes(axes, result.x, result.y, values, **style)
            mark_ends(axes, *ends)
        row[0].set_ylabel("y")
        figure.colorbar(layer, ax=row, label=name, pad=0.012, aspect=12)
    for top, bottom, steps in zip(grid[0], grid[-1], result.steps, strict=True):
        top.set_title(f"$N = 10^{np.log10(steps):.0f}$")
        bottom.set_xlabel("x")


def _trends(result: ExperimentResult, figure: SubFigure) -> None:
    variance, distance, condition, boxed = panels = figure.subplots(1, 4)
    steps = result.steps
    variance.loglog(steps, result.largest_variance, label="exact sampler", **series(0))
    seen = np.where(result.alg9_acceptance > 0, result.alg9_variance, np.nan)
    variance.loglog(steps, seen, label="Algorithm 9", **series(1))
    draw_fit(variance, result.fits["longest"], color="black", zorder=3)
    variance.set_ylabel("largest variance")
    distance.loglog(steps, result.mean_to_estimate, label="mean to estimate", **series(0))
    distance.loglog(steps, result.estimate_to_truth, label="estimate to truth", **series(2))
    distance.set_ylabel("distance in the 2-norm")
    condition.semilogx(steps, result.condition, label="estimate", **series(0))
    condition.axhline(result.exact_condition, label="true chain", **GUIDE | {"linestyle": "-"})
    condition.axhline(PUBLISHED_CONDITION, label="published", **GUIDE)
    condition.set(ylabel="condition number", ylim=(0, None))
    boxed.semilogx(steps, result.alg9_acceptance, label="steps accepted", **series(1))
    boxed.semilogx(steps, result.alg9_share, label="variance found", **series(3))
    boxed.axhline(PUBLISHED_ACCEPTANCE, label="published acceptance", **GUIDE)
    boxed.set(ylabel="Algorithm 9: share", ylim=(-0.03, 1.35), yticks=np.linspace(0, 1, 6))
    for axes in panels:
        axes.set_xlabel("length N")
        legend(axes, loc="upper left" if axes is boxed else "lower left")
