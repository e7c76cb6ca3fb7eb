"""Run a sampler on a site, and turn what it found into a result."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np

from cluster.errors import require
from cluster.program import Program
from cluster.rounds import Stop
from cluster.store import Variable
from cluster.streams import generator
from flemingviot.equilibrium import checks
from flemingviot.equilibrium.chains import Chain, Counts, advance
from flemingviot.equilibrium.ground import Channels, Ground, Site, Walkers
from flemingviot.equilibrium.job import GibbsJob
from flemingviot.equilibrium.ladders import Ladders
from flemingviot.equilibrium.listed import ListedGround
from flemingviot.equilibrium.result import GibbsResult
from flemingviot.equilibrium.sampling import Sampling
from flemingviot.matrices.chain import KilledChain
from flemingviot.models.ranges import Cells
from flemingviot.models.wells import Well
from flemingviot.quasistationary.effort import DEFAULT_SECONDS
from flemingviot.quasistationary.problem import Given, Problem
from flemingviot.quasistationary.record import Record
from flemingviot.quasistationary.report import Findings, law_report
from flemingviot.result import CONVERGED, NOT_CONVERGED, WIDER_THAN_ASKED
from mcmc.tempering.sweeps import ALONE, PERMUTATIONS, SWAPS

RULES = {"metropolis": ALONE, "tempering": SWAPS, "infinite": PERMUTATIONS}
# Each takes 64 bytes in the record.
_MOST_TALLIED = 1 << 27
_KILLING_IGNORED = (
    "Killing was ignored, and jumps into absorbing states are never made. `qsd` gives the law of "
    "the survivors."
)


def _ground(site: Site, problem: Problem) -> Ground:
    if site.log_law is not None:
        return ListedGround(site, problem)
    from flemingviot.equilibrium.unlisted import UnlistedGround

    return UnlistedGround(site, problem)


class GibbsRun:
    """A `flemingviot.runs.Run` of the method, seed and sampling in its `options`."""

    kind: ClassVar = "gibbs"
    records: ClassVar[Sequence[type]] = (
        *(Site, Given, KilledChain, Cells, Walkers, Channels),
        *(Ladders, Counts, Record, Chain, Well),
    )

    def __init__(
        self, given: Site, options: dict[str, Any], problem: Problem | None = None
    ) -> None:
        self.given, self.options, sampling = given, options, Sampling(**options["sampling"])
        self.problem = problem or Problem.of(given.given)
        ground = _ground(given, self.problem)
        require(
            sampling.chains * ground.model.tally_size <= _MOST_TALLIED,
            f"{sampling.chains:,} chains of {ground.model.tally_size:,} states would need over "
            "8 GB. Lower --chains.",
        )
        self.job = GibbsJob(ground, given, RULES[options["method"]], sampling)
        self.program = Program(partial(advance, ground), options["seed"])
        self.time_limit = sampling.time_limit

    @classmethod
    def of_model(cls, model: Any, options: dict[str, Any]) -> "GibbsRun":
        from flemingviot.equilibrium.sites import model_site

        site, problem = model_site(model, generator(options["seed"]))
        return cls(site, options, problem)

    @classmethod
    def resumed(cls, given: Site, options: dict[str, Any], changes: dict[str, Any]) -> "GibbsRun":
        changes = dict(changes)
        problem = Problem.resumed(given.given, changes.pop("model", None))
        require(
            changes.keys() <= {"rtol", "seconds", "draws"},
            "A gibbs run is lengthened by --rtol, --seconds or --draws. Drop the other options.",
        )
        sampling = options["sampling"] | ({"draws": None} if "rtol" in changes else {}) | changes
        run = cls(given, options | {"sampling": sampling}, problem)
        if "seconds" not in changes:  # A brief first stretch should not make this one as brief.
            run.time_limit = (
                None if sampling["draws"] else max(run.time_limit or 0, DEFAULT_SECONDS)
            )
        return run

    def result(self, stop: Stop) -> GibbsResult:
        main, found = self.job.main, self.job.judgement()
        record = main.record if main.record is not None and main.record.blocks else None
        reasons = [*self._far_wells(), *found.reasons]
        summary = {
            "verdict": NOT_CONVERGED if reasons else CONVERGED,
            "reasons": reasons,
            "warnings": self._warnings(stop, found),
            "interrupted": stop is Stop.INTERRUPTED,
            "largest_se": found.error,
            "rhat_max": found.rhat,
            "ess_min": found.ess,
            **self._sizes(record),
        }
        findings = Findings.unknown(self.problem, summary)
        if record is not None:
            values, errors = checks.estimates(self.job.ground, record)
            samples = [rows for _, rows in sorted(main.samples.items())]
            findings = Findings(summary, values[None], errors[None], {}, samples)
        summary, variables = law_report(self.problem, findings, self.options, "law")
        return GibbsResult(summary, variables | self._arrays(), self.options)

    def _far_wells(self) -> Iterator[str]:
        given, measures = self.problem
        for well in given.wells or ():
            assert measures is not None
            yield (
                f"Paths also settle near {measures.space.state_name(well.row)}, which is too far "
                "off for the run to weigh. Put initial there to see that well by itself."
            )

    def _warnings(self, stop: Stop, found: checks.Judgement) -> list[str]:
        (chain, *_), measures = self.problem
        sampling = self.job.sampling
        killed = chain.killing.any() if chain else measures and measures.space.can_be_killed
        warnings = [_KILLING_IGNORED] if killed else []
        if stop is not Stop.FINISHED and sampling.draws:
            warnings.append("The run stopped before it reached --draws.")
        elif stop is not Stop.FINISHED and not found.reasons and found.error > sampling.rtol:
            warnings.append(
                f"The largest error is {WIDER_THAN_ASKED} for, because the run stopped first. "
                "Give more --seconds, or resume its store."
            )
        return warnings

    def _sizes(self, record: Record | None) -> dict[str, int]:
        main, chains = self.job.main, self.job.sampling.chains
        burn_in, clock = (0, 0) if record is None else (round(record.burn_in), round(record.clock))
        return {
            "chains": chains,
            "rungs": len(main.betas),
            "draws": chains * (clock - burn_in),
            "warm_up": main.warm_up + burn_in,
            "steps": self.job.steps,
            "round_trips": main.counts.round_trips,
        }

    def _arrays(self) -> dict[str, Variable]:
        main, law, chain = self.job.main, self.job.ground.exact_law, self.given.given.chain
        counts = main.counts
        with np.errstate(invalid="ignore"):
            arrays = {
                "beta": Variable(("rung",), main.betas),
                "move_acceptance": Variable(("rung",), counts.moves / (counts.steps or math.nan)),
                "swap_acceptance": Variable(("rung",), counts.swaps / counts.offers),
            }
        if law is not None and chain is not None:
            arrays["law_exact"] = Variable(("state",), chain.full_length(law))
        return arrays
