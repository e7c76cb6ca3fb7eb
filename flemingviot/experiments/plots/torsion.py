"""Two committors, log variance beside free energy, and the largest variance against the draws."""

import numpy as np
from matplotlib.figure import Figure

from flemingviot.experiments.plots.style import boxes, legend, mark_ends, series, user_title
from flemingviot.experiments.result import ExperimentResult


def draw(result: ExperimentResult, figure: Figure) -> None:
    figure.set_size_inches(13, 7.6)
    (discrete, generator, history), (variance, energy, scatter) = figure.subplots(2, 3)
    logs = np.log10(np.where(result.variance > 0, result.variance, np.nan))
    committor = {"cmap": "RdBu_r", "vmin": 0, "vmax": 1}
    for axes, title, values, style in (
        (discrete, "discrete committor", result.committor, committor),
        (generator, "committor of the estimated generator", result.generator_committor, committor),
        (variance, "log₁₀ variance of the committor", logs, {"cmap": "viridis"}),
        (energy, "free energy (kT)", result.free_energy, {"cmap": "viridis"}),
    ):
        figure.colorbar(boxes(axes, result.phi, result.psi, values, **style), ax=axes)
        mark_ends(axes, result.source, result.target)
        ticks = range(-180, 181, 90)
        axes.set(title=title, xlabel="φ (°)", ylabel="ψ (°)", xticks=ticks, yticks=ticks)

    for number, name in enumerate(dict.fromkeys(result.sampler)):
        rows = (result.sampler == name) & (result.largest_variance > 0)
        label = "exact sampler" if name == "exact" else name
        history.plot(
            result.draws[rows], result.largest_variance[rows], label=label, **series(number)
        )
    history.set(xlabel="draws", ylabel="variance", title="largest variance")
    history.set(xscale="log", yscale="log")
    legend(history)
    layer = scatter.scatter(
        result.free_energy, logs, 12, result.committor, lw=0.3, ec="k", **committor
    )
    figure.colorbar(layer, ax=scatter, label="committor")
    rank = result.rank_correlation
    scatter.set(xlabel="free energy (kT)", ylabel="log₁₀ variance")
    scatter.set_title("each box" + ("" if rank is None else f": rank correlation {rank:.2f}"))
    user_title(figure, f"Torsion angles: {{}} ({result.frames:,} frames)", result.data)
