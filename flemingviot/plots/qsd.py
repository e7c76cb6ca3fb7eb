"""The figure of a `qsd` run: the distribution, the bins, the routes, and the running estimates."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from flemingviot.plots.figures import label_states
from flemingviot.plots.laws import Panel, draw_steps, law_panels, lay_out
from flemingviot.runs.law_results import main_routes, quoted
from flemingviot.runs.result import Result
from flemingviot.wording import shortened

# Bins so light matter to nothing, and would squash the barrier.
_DECADES_BELOW_THE_EXIT = 8
_ANY = -np.inf, np.inf
_POSSIBLE_RATES = {"rates": (0.0, np.inf), "transition": (0.0, 1.0)}


def draw(result: Result, figure: Figure) -> None:
    panels: list[Panel] = law_panels(result)
    if "qsd" in result.variables and not panels:
        panels.append(partial(_distribution, result))
    if "bin_weight" in result.variables and (result.bin_weight > 0).any():
        panels.append(partial(_bin_weights, result))
    if len(main_routes(result)) > 1:
        panels.append(partial(_routes, result))
    if "time" in result.variables and (result.time > result.burn_in).any():
        panels.append(partial(_running_estimates, result))
    lay_out(figure, panels)
    title = f"{result.method}, {result.verdict}: decay rate {result.quoted_rate}"
    if (name := result.summary.get("monitor")) and (found := result.observables[name])["se"]:
        title += f", mean {name} {quoted(found['mean'], found['se'])}"
    figure.suptitle(title)


def _distribution(result: Result, axes: Axes) -> None:
    draw_steps(axes, np.arange(len(result.qsd)), result.qsd, result.qsd_se)
    label_states(axes, result.state)
    axes.set_ylabel("quasi-stationary probability")


def _bin_weights(result: Result, axes: Axes) -> None:
    weights, progress = result.bin_weight, result.bin_progress
    exit_weight = (result.decay_rate or 0) * result.flight_time or 1e-30
    shown = weights > min(exit_weight, 1e-3) * 10.0**-_DECADES_BELOW_THE_EXIT
    names = [*getattr(result, "coordinate", ["progress", "second progress"])]
    if progress.shape[1] == 1:
        reach = 2 * np.nan_to_num(result.bin_weight_se[shown])
        errors = np.minimum(reach, [weights[shown], 1 - weights[shown]])
        axes.errorbar(progress[shown, 0], weights[shown], errors, fmt="o", markersize=3)
        axes.set(xlabel=shortened(names[0]), ylabel="weight of each bin", yscale="log")
        return
    if progress.shape[1] == 2:
        dots = axes.scatter(
            progress[shown, 0], progress[shown, 1], c=weights[shown], s=18, norm="log"
        )
        axes.figure.colorbar(dots, ax=axes, label="weight of each bin")
        axes.set(xlabel=shortened(names[0]), ylabel=shortened(names[1]))
        return
    # Each bin is drawn along the coordinate in which it lies furthest out.
    offsets = progress - progress[weights.argmax()]
    offsets = offsets / (np.abs(offsets[shown]).max(axis=0) + 1e-300)
    furthest = np.abs(offsets).argmax(axis=1)
    for k in np.unique(furthest[shown]):
        own = shown & (furthest == k)
        axes.plot(offsets[own, k], weights[own], "o", markersize=3, label=shortened(names[k]))
    axes.set(
        xlabel="each feature, scaled: 0 in the well, ±1 furthest out", ylabel="weight of each bin"
    )
    axes.set_yscale("log")
    axes.legend(frameon=False, fontsize="small", ncols=1 + len(names) // 8)


def _routes(result: Result, axes: Axes) -> None:
    routes = list(main_routes(result).items())
    shares = np.array([(share["mean"], share["se"] or 0) for _, share in routes]).T
    axes.barh(range(len(routes)), shares[0], 0.3, xerr=2 * shares[1])
    for place, (name, _) in enumerate(routes):
        axes.text(0, place - 0.2, f" {shortened(name, 90)}", fontsize="small", va="bottom")
    axes.set(xlabel="each route's share of the exits", yticks=[], xlim=(0, None))
    axes.set_ylim(len(routes) - 0.5, -0.8)


def _running_estimates(result: Result, axes: Axes) -> None:
    kept = result.time > result.burn_in * (1 + 1e-9)
    if name := result.summary.get("monitor"):
        batches, bounds = result.batch_monitored, _ANY
        mean, error = result.observables[name]["mean"], result.observables[name]["se"]
    else:
        batches, bounds = result.batch_decay_rate, _POSSIBLE_RATES.get(result.kind, _ANY)
        name, mean, error = "decay rate", result.decay_rate, result.decay_rate_se
    running = batches[:, kept].cumsum(axis=1) / np.arange(1, kept.sum() + 1)
    lines = axes.plot(result.time[kept], running.T, linewidth=0.9)
    lines[0].set_label("each replica")
    if mean is not None:
        axes.axhline(mean, color="black", linewidth=1.2, label="all, ± 2 standard errors")
    if error and mean is not None:
        axes.axhspan(*np.clip([mean - 2 * error, mean + 2 * error], *bounds), color="0.85")
    axes.set(xlabel="model time", ylabel=f"{shortened(name)}, averaged since the burn-in")
    axes.legend(frameon=False)
