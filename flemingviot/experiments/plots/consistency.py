"""The worst and the stationary error, the noise and the bias, each against N with its fit."""

import numpy as np
from matplotlib.figure import Figure

from flemingviot.experiments.consistency import SHARDS, resolved
from flemingviot.experiments.plots.style import draw_fit, legend, series, user_title
from flemingviot.experiments.result import ExperimentResult

_PANELS = {
    "worst": ("worst over time", r"$\max_{t,\,f}\ E\,|m_t(f) - m_0 T_t f|$"),
    "stationary": ("in the stationary state", r"$\max_f\ E\,|m(f) - \phi(f)|$"),
    "noise": ("noise in the decay rate", r"standard deviation of $m(c)$"),
    "bias": ("bias in the decay rate", r"$|E\,m(c) - \lambda|$"),
}


def draw(result: ExperimentResult, figure: Figure) -> None:
    figure.set_size_inches(10, 7.6)
    for axes, (name, (title, label)) in zip(
        figure.subplots(2, 2).flat, _PANELS.items(), strict=True
    ):
        axes.set(title=title, xlabel="particles N", ylabel=label, xscale="log")
        for number, shards in enumerate(SHARDS):
            rows, looks = result.shards == shards, series(number) | {"ls": ""}
            values, errors = abs(getattr(result, name)[rows]), getattr(result, f"{name}_se")[rows]
            counts = result.particles[rows] * 1.1**number  # Side by side.
            shown = resolved(values, errors) if name == "bias" else values > 0
            kind = "unsharded" if shards == 1 else f"{shards} shards"
            if shown.any():
                axes.errorbar(counts[shown], values[shown], errors[shown], label=kind, **looks)
                axes.set_yscale("log")
            bounds = np.where(shown | (errors == 0), np.nan, values + 2 * errors)
            if name == "bias" and np.isfinite(bounds).any():
                looks |= {"marker": "v", "mfc": "none"}
                axes.loglog(counts, bounds, label=f"{kind}: upper bound", **looks)
            draw_fit(axes, result.fits[name][str(shards)], f"{kind}: ", color=looks["color"])
        if not axes.has_data():
            axes.text(0.5, 0.5, "not measured", ha="center", transform=axes.transAxes)
            axes.set(xlim=(result.particles.min(), result.particles.max()), yticks=[])
        legend(axes, loc="upper right" if name == "bias" else "lower left")
    user_title(figure, "Plain Fleming–Viot on {}, with fitted power laws", result.model)
