"""Exact and sampled densities side by side, and their marginals."""

import numpy as np
from matplotlib.figure import Figure

from flemingviot.experiments.plots.style import boxes, legend, series
from flemingviot.experiments.result import ExperimentResult


def draw(result: ExperimentResult, figure: Figure) -> None:
    figure.set_size_inches(13, 6.2)
    p1, p2, samplers = result.p1, result.p2, len(result.method)
    for case, (*maps, marginals) in enumerate(figure.subplots(2, 4, width_ratios=[1, 1, 1, 1.2])):
        exact, sampled = result.exact_density[case], result.density[case]
        row = result.table[case * samplers]
        accepted = "Algorithm 9, Δt = {step:g}\naccepts {acceptance:.0%}; published {published:.0%}"
        titles = [f"true density\ncounts ({row['counts'].replace(' ', ', ')})"]
        titles += [accepted.format(**row), "exact sampler"]
        for axes, density, title in zip(maps, [exact, *sampled], titles, strict=True):
            layer = boxes(axes, p1, p2, density, cmap="Blues", vmin=0, vmax=exact.max())
            levels = exact.max() * np.array([0.02, 0.2, 0.6])
            axes.contour(p1, p2, exact.T, levels, colors="black", linewidths=0.5)
            axes.fill([0, 1, 1], [1, 0, 1], color="0.88")
            axes.set(xlabel="$p_1$", ylabel="$p_2$", aspect="equal", xlim=(0, 1), ylim=(0, 1))
            axes.set_title(title, fontsize="medium")
        figure.colorbar(layer, ax=maps[-1], shrink=0.8, label="density")
        width = p1[1] - p1[0]
        marginals.plot(p1, exact.sum(axis=1) * width, color="black", lw=1, label="true")
        for number, name in enumerate(["Algorithm 9", "exact sampler"]):
            looks = series(number) | {"ls": "", "mfc": "none", "markersize": 6 - 3 * number}
            marginals.plot(p1, sampled[number].sum(axis=1) * width, label=name, **looks)
        marginals.set(xlabel="$p_1$", ylabel="marginal density", xlim=(0, 1))
        legend(marginals)
    figure.suptitle(
        f"Dirichlet posteriors from {result.chains} × {result.steps:,} steps, "
        "with the true density's contours"
    )
