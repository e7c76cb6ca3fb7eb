"""The result of a `gibbs` run."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from cluster.store import Variable
from flemingviot.quasistationary.result import QsdResult
from flemingviot.result import NOT_CONVERGED, Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_OF_KILLING = "decay_rate", "eigenvalue"
_NAMES = {"qsd": "law", "qsd_se": "law_se"}


def _renamed(variables: dict[str, Variable], names: dict[str, str]) -> dict[str, Variable]:
    return {names.get(name, name): variable for name, variable in variables.items()}


class GibbsResult(Result):
    """`law`, or `observables`, histograms and marginals, with errors; and the ladder's `beta`."""

    run = "gibbs"

    @classmethod
    def of(cls, shared: QsdResult, arrays: dict[str, Variable]) -> GibbsResult:
        """From the same law as a quasi-stationary one, with the arrays of the ladder."""
        summary = {key: value for key, value in shared.summary.items() if key not in _OF_KILLING}
        summary["warnings"] = [note for note in shared.warnings if "decay rate" not in note]
        return cls(summary, _renamed(shared.variables, _NAMES) | arrays, shared.options)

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
        return lines + self._law_lines()

    def _law_lines(self) -> list[str]:
        """Those of a quasi-stationary law, after the two on its method and its rate."""
        unkilled = {"method": "", "kind": "rates", "decay_rate": 0, "decay_rate_se": 0}
        sizes = dict.fromkeys(["replicas", "particles", "events"], 0)
        variables = _renamed(self.variables, {ours: theirs for theirs, ours in _NAMES.items()})
        return QsdResult(self.summary | unkilled | sizes, variables, {}).describe()[2:]

    def draw(self, figure: Figure) -> None:
        from flemingviot.equilibrium.plot import draw

        draw(self, figure)
