"""The results of `qsd` and `gibbs`, and how they read on a terminal."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from flemingviot.matrices.exits import exit_lines
from flemingviot.runs.result import Result
from flemingviot.runs.verdict import NOT_CONVERGED

_STATES_LISTED, _OBSERVABLES_LISTED, _COMPONENTS_NAMED = 5, 20, 6
# A smaller error, as a share of the value, is far behind the last of four digits.
_UNSEEN_ERROR = 1e-5
_ROUTES_LISTED, _LEAST_ROUTE = 12, 2e-3


def quoted(value: float, error: float, fewest: int = 2) -> str:
    """A value with its error, to the digits that mean something."""
    known = np.log10(abs(value) / error + 1) + 2.5 if error > 0 else fewest
    return f"{value:.{int(np.clip(known, fewest, 15))}g} ± {error:.2g}"


def rounded(value: float, error: float) -> str:
    """A value to four digits, and with its error if that reaches them."""
    return quoted(value, error) if error > _UNSEEN_ERROR * abs(value) else f"{value:.4g}"


def _law_lines(result: Result, law: str) -> list[str]:
    """`law` names the array that holds it state by state, if there is one."""
    width = max([7, *map(len, result.observables)])
    lines = [_grid_line(result)] if "grids" in result.summary else []
    if step := result.summary.get("time_step"):
        lines.append(f"time step    {step:.2g}")
    lines += [
        f"mean {name:<{width}} {_with_error(result, found['mean'], found['se'])}"
        + _variance(result, name)
        for name, found in list(result.observables.items())[:_OBSERVABLES_LISTED]
    ]
    if "infection_probability" in result.variables:
        lines.append(f"likeliest to be infected, of {len(result.node):,} nodes")
        lines += _largest(result, "infection_probability", result.node.__getitem__)
    elif law in result.variables:
        lines.append(f"likeliest of {len(result.state):,} states")
        lines += _largest(result, law, partial(_state_name, result))
    return lines


def _variance(result: Result, name: str) -> str:
    """Only that of a monitored observable is shown."""
    if result.summary.get("monitor") != name:
        return ""
    found = result.variances[name]
    return f", variance {_with_error(result, found['mean'], found['se'])}"


def main_routes(result: Result) -> dict[str, Any]:
    routes = list(result.summary.get("routes", {}).items())[:_ROUTES_LISTED]
    return {name: share for name, share in routes if share["mean"] >= _LEAST_ROUTE}


def _grid_line(result: Result) -> str:
    from flemingviot.models.diffusion.chain import cells_text

    order = "" if result.order is None else f"; the error falls as h^{result.order:.2g}"
    grids = result.grids
    return f"limit of     {len(grids)} grids, up to {cells_text(grids[-1])} cells{order}"


def _largest(result: Result, array: str, name_of: Callable[[int], object]) -> list[str]:
    values, errors = getattr(result, array), getattr(result, f"{array}_se")
    top = [k for k in np.argsort(-values, kind="stable")[:_STATES_LISTED] if values[k]]
    width = max([10, *(len(str(name_of(k))) for k in top)])
    return [f"  {name_of(k)!s:<{width}} {_with_error(result, values[k], errors[k])}" for k in top]


def _state_name(result: Result, place: int) -> str:
    if "configuration" not in result.variables:
        return str(result.state[place])
    (_, across), table = result.variables["configuration"]
    if table.shape[1] > _COMPONENTS_NAMED:
        return " ".join(f"{value:g}" for value in table[place])
    parts = zip(getattr(result, across), table[place], strict=True)
    return ", ".join(f"{label} = {value:.6g}" for label, value in parts)


def _with_error(result: Result, value: float | None, error: float | None) -> str:
    if value is None:
        return "undefined"
    if error is None or result.method == "exact":
        return rounded(value, error or 0.0)
    return quoted(value, error, 4)


class QsdResult(Result):
    """`decay_rate`; `qsd` and `psi`, or `observables`, histograms and marginals; with errors."""

    run = "qsd"

    def describe(self) -> list[str]:
        lines = [f"method       {self._method_line()}"]
        if self.decay_rate is None:
            return lines
        caution = " (not to be trusted)" if self.verdict == NOT_CONVERGED else ""
        unit = " per step" if self.kind == "transition" else ""
        lines.append(f"decay rate   {self.quoted_rate}{unit}{caution}")
        if "monitor" in self.summary:
            return [*lines, f"judged by    {self.monitor}", *_law_lines(self, "qsd")]
        if self.kind != "rates":
            lines.append(f"eigenvalue   {self._number(self.eigenvalue)}")
        if self.kind != "general" and self.decay_rate > 0 and not caution:
            steps = " steps" if self.kind == "transition" else ""
            life = 1 / self.decay_rate
            error = life * (self.decay_rate_se or 0) / self.decay_rate
            lines.append(f"mean life    {rounded(life, error)}{steps}")
        lines += exit_lines(self.summary.get("exits", {})) + exit_lines(main_routes(self), "routes")
        return lines + _law_lines(self, "qsd")

    @property
    def quoted_rate(self) -> str:
        """The decay rate with its error, to the digits that mean something."""
        if self.summary.get("monitor") and self.decay_rate is not None:
            return f"at most {self.decay_rate_upper:.2g}"
        return "unknown" if self.decay_rate is None else self._number(self.decay_rate)

    def _number(self, value: float) -> str:
        if self.method == "exact" and self.decay_rate_se <= max(1e-11 * abs(value), math.ulp(0)):
            return f"{value:.11g}"
        return quoted(value, self.decay_rate_se) if self.decay_rate_se else f"{value:.6g}"

    def _method_line(self) -> str:
        if self.method == "exact":
            return "exact"
        rows = "pairs" if self.method in ("swap", "ins") else "particles"
        if "bins" in self.summary:
            rows += f" in each of {self.bins:,} bins" if self.bins > 1 else " in one bin"
        return (
            f"{self.method}: {self.replicas} × {self.particles:,} {rows}, "
            f"{self.events:.3g} events, seed {self.seed}"
        )


class GibbsResult(Result):
    """`law`, or `observables`, histograms and marginals, with errors; and the ladder's `beta`."""

    run = "gibbs"

    def describe(self) -> list[str]:
        lines = [
            f"method       {self.method}: {self.chains} chains, {self.draws:,} draws, "
            f"{self.steps:.3g} steps, seed {self.seed}"
        ]
        if not self.draws:
            return lines
        if self.rungs > 1:
            swaps = self.swap_acceptance[:-1]
            lines.append(
                f"ladder       {self.rungs} rungs from β = 1 to {self.beta[-1]:.3g}, "
                f"{np.fmin.reduce(swaps):.0%} to {np.fmax.reduce(swaps):.0%} of swaps accepted, "
                f"{self.round_trips:,} round trips"
            )
        if self.largest_se is not None:
            caution = " (not to be trusted)" if self.verdict == NOT_CONVERGED else ""
            lines.append(f"error        {self.largest_se:.2g} in any well's weight{caution}")
        return lines + _law_lines(self, "law")
