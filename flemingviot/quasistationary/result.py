"""The result of a `qsd` run."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from flemingviot.result import NOT_CONVERGED, Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STATES_LISTED, _OBSERVABLES_LISTED, _COMPONENTS_NAMED = 5, 20, 6


def quoted(value: float, error: float, fewest: int = 2) -> str:
    """A value with its error, to the digits that mean something."""
    known = np.log10(abs(value) / error + 1) + 2.5 if error > 0 else fewest
    return f"{value:.{int(np.clip(known, fewest, 15))}g} ± {error:.2g}"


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
        if self.kind != "rates":
            lines.append(f"eigenvalue   {self._number(self.eigenvalue)}")
        if self.kind != "general" and self.decay_rate > 0 and not caution:
            steps = " steps" if self.kind == "transition" else ""
            lines.append(f"mean life    {1 / self.decay_rate:.4g}{steps}")
        width = max(map(len, ["observable", *self.observables]))
        for name, found in list(self.observables.items())[:_OBSERVABLES_LISTED]:
            lines.append(f"mean {name:<{width - 3}} {self._with_error(found['mean'], found['se'])}")
        if "infection_probability" in self.variables:
            lines.append(f"likeliest to be infected, of {len(self.node):,} nodes")
            lines += self._largest("infection_probability", self.node.__getitem__)
        elif "qsd" in self.variables:
            lines.append(f"likeliest of {len(self.state):,} states")
            lines += self._largest("qsd", self._state_name)
        return lines

    def _largest(self, array: str, name_of: Callable[[int], object]) -> list[str]:
        values, errors = getattr(self, array), getattr(self, f"{array}_se")
        top = [k for k in np.argsort(-values, kind="stable")[:_STATES_LISTED] if values[k]]
        width = max([10, *(len(str(name_of(k))) for k in top)])
        return [f"  {name_of(k)!s:<{width}} {self._with_error(values[k], errors[k])}" for k in top]

    def _state_name(self, place: int) -> str:
        if "configuration" not in self.variables:
            return str(self.state[place])
        labels, values = (
            getattr(self, self.variables["configuration"].dimensions[1]),
            self.configuration[place],
        )
        if len(labels) > _COMPONENTS_NAMED:
            return " ".join(f"{value:g}" for value in values)
        return ", ".join(f"{label} = {v:.6g}" for label, v in zip(labels, values, strict=True))

    def _with_error(self, value: float | None, error: float | None) -> str:
        if value is None:
            return "undefined"
        return (
            f"{value:.4g}" if error is None or self.method == "exact" else quoted(value, error, 4)
        )

    @property
    def quoted_rate(self) -> str:
        """The decay rate with its error, to the digits that mean something."""
        return "unknown" if self.decay_rate is None else self._number(self.decay_rate)

    def _number(self, value: float) -> str:
        if self.method == "exact":
            return f"{value:.11g}"
        return quoted(value, self.decay_rate_se) if self.decay_rate_se else f"{value:.6g}"

    def _method_line(self) -> str:
        if self.method == "exact":
            return "exact"
        rows = "pairs" if self.method in ("swap", "ins") else "particles"
        if self.method == "stratified":
            rows += f" in each of {self.bins:,} bins"
        return (
            f"{self.method}: {self.replicas} × {self.particles:,} {rows}, "
            f"{self.events:.3g} events, seed {self.seed}"
        )

    def draw(self, figure: Figure) -> None:
        from flemingviot.quasistationary.plot import draw

        draw(self, figure)
