"""The error against N for each swap rate, the same as a grid, and the error in the decay rate."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from flemingviot.experiments.plots.style import GUIDE, legend, series, user_title
from flemingviot.experiments.result import ExperimentResult
from flemingviot.experiments.swap_rate import RULES

_SYMBOLS = {"sqrt(N)": "√N", "infinite": "∞"}


def draw(result: ExperimentResult, figure: Figure) -> None:
    figure.set_size_inches(13.5, 4.4)
    errors, grid, rates = figure.subplots(1, 3)
    names, counts = [_SYMBOLS.get(rule, rule) for rule in RULES], np.unique(result.pairs)
    for number, (rule, name) in enumerate(zip(RULES, names, strict=True)):
        rows, fit, looks = rule == result.A, result.fits[rule], series(number)
        slope = ": γ = {exponent:.2f} ({exponent_lower:.2f} to {exponent_upper:.2f})"
        label = f"A = {name}" + ("" if fit["exponent"] is None else slope.format(**fit))
        errors.errorbar(counts, result.error[rows], result.error_se[rows], label=label, **looks)
        beside = counts * 1.06 ** (number - 2)
        found = 100 * result.rate_error[rows], 100 * result.rate_error_se[rows]
        rates.errorbar(beside, *found, label=f"A = {name}", **looks)
    errors.set(title="the forward members' error", ylabel=r"$E\,|m(f) - \phi(f)|$", yscale="log")
    errors.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    errors.tick_params(which="minor", labelleft=False)
    rates.axhline(0, **GUIDE)
    rates.set_yscale("symlog", linthresh=2)
    rates.margins(y=0.08)
    rates.set(title="error in the estimate of λ", ylabel="% of λ (linear within ±2)")
    for axes in errors, rates:
        axes.set(xscale="log", xlabel="pairs N")
        axes.set_xticks(counts, map(str, counts))
        axes.set_xticks([], minor=True)
        axes.yaxis.set_major_formatter("{x:g}")
        legend(axes, loc="lower left")

    ratios = result.over_unswapped.reshape(len(RULES), -1)
    grid.imshow(np.log2(ratios), cmap="RdBu_r", vmin=-2, vmax=2, origin="lower", aspect="auto")
    for (row, column), ratio in np.ndenumerate(ratios):
        colour = "black" if 0.4 < ratio < 2.5 else "white"
        grid.text(column, row, f"{ratio:.2f}", ha="center", va="center", color=colour)
    grid.set_xticks(range(len(counts)), map(str, counts))
    grid.set_yticks(range(len(names)), names)
    grid.set(title="that error, over the error at A = 0", xlabel="pairs N", ylabel="swap rate A")
    user_title(figure, "Swapping at a rate that grows with N, on {}", result.model)
