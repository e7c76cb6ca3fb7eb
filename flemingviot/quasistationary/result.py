"""The result of a `qsd` run."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from cluster.store import Variable
from flemingviot.result import NOT_CONVERGED, Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from flemingviot.matrices.chain import KilledChain

_STATES_LISTED = 5


class QsdResult(Result):
    """`decay_rate`, `qsd` and, where the method gives it, `psi`; each with its `_se`."""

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
        lines.append(f"likeliest of {len(self.state):,} states")
        likeliest = [
            k for k in np.argsort(-self.qsd, kind="stable")[:_STATES_LISTED] if self.qsd[k]
        ]
        width = max(10, *(len(str(self.state[k])) for k in likeliest))
        for k in likeliest:
            error = "" if self.method == "exact" else f" ± {self.qsd_se[k]:.2g}"
            lines.append(f"  {self.state[k]!s:<{width}} {self.qsd[k]:.4g}{error}")
        return lines

    @property
    def quoted_rate(self) -> str:
        """The decay rate with its error, to the digits that mean something."""
        return "unknown" if self.decay_rate is None else self._number(self.decay_rate)

    def _number(self, value: float) -> str:
        if self.method == "exact":
            return f"{value:.11g}"
        if not self.decay_rate_se:
            return f"{value:.6g}"
        digits = int(np.clip(np.log10(abs(value) / self.decay_rate_se + 1) + 2.5, 2, 15))
        return f"{value:.{digits}g} ± {self.decay_rate_se:.2g}"

    def _method_line(self) -> str:
        if self.method == "exact":
            return "exact"
        rows = "particles" if self.method == "plain" else "pairs"
        return (
            f"{self.method}: {self.replicas} × {self.particles:,} {rows}, "
            f"{self.events:.3g} events, seed {self.seed}"
        )

    def draw(self, figure: Figure) -> None:
        from flemingviot.quasistationary.plot import draw

        draw(self, figure)


def qsd_result(
    chain: KilledChain,
    found: dict[str, Any],
    laws: np.ndarray,
    errors: np.ndarray,
    history: dict[str, Variable],
    options: dict[str, Any],
) -> QsdResult:
    """Put what a method `found`, and its φ and perhaps ψ, in the terms of the user's matrix."""
    summary: dict[str, Any] = found | {
        "warnings": [*chain.notes, *found["warnings"]],
        "seed": options["seed"],
        "method": options["method"],
        "kind": chain.kind,
        "eigenvalue": (chain.kind == "transition") - found["decay_rate"],
        "observables": {},
    }
    variables = {"state": Variable(("state",), chain.labels)}
    for name, law, error in zip(("qsd", "psi"), laws, errors, strict=False):
        variables[name] = Variable(("state",), chain.full_length(law))
        variables[f"{name}_se"] = Variable(("state",), chain.full_length(error))
    absorbing = chain.full_length(np.ones(chain.size)) == 0
    variables["absorbing"] = Variable(("state",), absorbing)
    return QsdResult(summary, variables | history, options)
