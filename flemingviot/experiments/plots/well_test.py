"""Hops and both errors against the barrier: a column for each method, and a line for each N."""

import numpy as np
from matplotlib.figure import Figure

from flemingviot.experiments.plots.style import GUIDE, legend, series
from flemingviot.experiments.result import ExperimentResult

_ROWS = {
    "hops": "hops between wells\n(hollow: at least so many)",
    "weight_error": "error in the wells' weights\n(total variation)",
    "rate_error": "relative error in λ\n(1 if no exit is seen)",
    "share_right": "share of runs that are right",
}


def draw(result: ExperimentResult, figure: Figure) -> None:
    methods = list(dict.fromkeys(result.method))
    figure.set_size_inches(3.1 * len(methods), 10.6)
    grid = figure.subplots(len(_ROWS), len(methods), sharex=True, sharey="row")
    for method, (hops, weights, rates, shares) in zip(methods, grid.T, strict=True):
        for number, count in enumerate(np.unique(result.particles)):
            rows, looks = (result.method == method) & (result.particles == count), series(number)
            for axes, name in zip((hops, weights, rates, shares), _ROWS, strict=True):
                values = getattr(result, name)[rows]
                axes.plot(result.barrier[rows], values, label=f"N = {count:,}", **looks)
            rows &= result.hops_missed
            hops.plot(result.barrier[rows], result.hops[rows], ls="", mfc="white", **looks)
        hops.set_title(method + " (N in each bin)" * (method == "stratified"))
        rates.axhline(1, **GUIDE)
        shares.set(xlabel="barrier (kT)", xticks=np.unique(result.barrier))
    for row, label in zip(grid, _ROWS.values(), strict=True):
        row[0].set_ylabel(label)
    for axes in grid[1:3, 0]:
        axes.set_yscale("log")
    grid[-1, 0].set_ylim(-0.05, 1.05)
    grid[0, 0].set_yscale("symlog", linthresh=1, linscale=0.6)
    grid[0, 0].set_ylim(-0.3, 4 * result.hops.max() + 4)
    for axes in grid.flat:
        axes.grid(color="0.92")
    legend(grid[0, 0], loc="upper right")
    figure.suptitle(
        f"Three wells: {result.budget:,} events a run; errors are medians of {result.repeats}"
    )
