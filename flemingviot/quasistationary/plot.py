"""The figure of a `qsd` run: the distribution, and each replica's running estimate."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from flemingviot.figures import label_states
from flemingviot.quasistationary.result import QsdResult

_MOST_STEPS = 3000


def draw(result: QsdResult, figure: Figure) -> None:
    has_history = "time" in result.variables and (result.time > result.burn_in).any()
    figure.set_size_inches(11 if has_history else 7, 4.2)
    panels = figure.subplots(1, 1 + has_history, squeeze=False)[0]
    _distribution(result, panels[0])
    if has_history:
        _running_estimates(result, panels[1])
    figure.suptitle(f"{result.method}, {result.verdict}: decay rate {result.quoted_rate}")


def _distribution(result: QsdResult, axes: Axes) -> None:
    # More states than pixels: show the mean over each run of neighbours.
    starts = np.unique(np.linspace(0, len(result.qsd), _MOST_STEPS, endpoint=False).astype(int))
    edges = np.append(starts, len(result.qsd)) - 0.5
    law, error = (np.add.reduceat(v, starts) / np.diff(edges) for v in (result.qsd, result.qsd_se))
    if np.any(error > 0):
        band = axes.stairs(
            law + 2 * error, edges, baseline=np.maximum(law - 2 * error, 0), fill=True
        )
        band.set(color="C1", alpha=0.5, label="± 2 standard errors")
        axes.legend(frameon=False)
    axes.stairs(law, edges, baseline=None, color="C0", linewidth=1.2 if len(law) < 300 else 0.5)
    seen = law[law > 0]
    if len(seen) and np.quantile(seen, 0.2) < 1e-3 * seen.max():
        axes.set_yscale("log")
        axes.set_ylim(max(seen.min() / 3, seen.max() * 1e-40), seen.max() * 3)
    else:
        axes.set_ylim(0, 1.2 * seen.max(initial=1e-300) if len(seen) else 1)
    label_states(axes, result.state)
    axes.set_ylabel("quasi-stationary probability")


def _running_estimates(result: QsdResult, axes: Axes) -> None:
    kept = result.time > result.burn_in * (1 + 1e-9)
    rates = result.batch_decay_rate[:, kept]
    running = rates.cumsum(axis=1) / np.arange(1, kept.sum() + 1)
    lines = axes.plot(result.time[kept], running.T, linewidth=0.9)
    lines[0].set_label("each replica")
    axes.axhline(result.decay_rate, color="black", linewidth=1.2, label="all, ± 2 standard errors")
    if result.decay_rate_se:
        reach = 2 * result.decay_rate_se
        axes.axhspan(result.decay_rate - reach, result.decay_rate + reach, color="0.85")
    axes.set(xlabel="model time", ylabel="decay rate, averaged since the burn-in")
    axes.legend(frameon=False)
