"""The states of an epidemic: the non-empty sets I of infected nodes.

Node v leaves I at rate γ, and joins it at rate β Σ w(u, v) over u in I. The last to leave kills.
"""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar, cast

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from cluster.compiling import for_kernel
from flemingviot.formulas import generated
from flemingviot.formulas.tree import Formula
from flemingviot.matrices.chain import KilledChain
from flemingviot.matrices.reversibility import NotReversible
from flemingviot.models.epidemic import rows as packing
from flemingviot.models.epidemic.communities import communities
from flemingviot.models.epidemic.process import Contagion, new_scratch
from flemingviot.models.epidemic.strong import STRONG, StiffContagion, strong_edges
from flemingviot.models.epidemic.tokens import DETOUR, MOVE, deal_tokens
from flemingviot.models.epidemic.weak_edges import WEAK, weakly_joined
from flemingviot.models.jumps import JumpModel
from flemingviot.models.model import Enumeration, Features, Marginal
from flemingviot.models.process import Process
from flemingviot.readers.graphs import Graph

VARIABLES = {"infected": "float(walker.infected)", "infected_degree": "degree"}
_GUIDED = """\
from flemingviot.models.epidemic.process import Contagion, infected_degree
from flemingviot.models.epidemic.strong import StiffContagion


class Guided({base}):
    def features(self, walker, values):
        constants, degree = self.constants, infected_degree(self, walker)
{body}"""
_SPREAD_STARTS, _RIVAL_PARTS, _LARGEST_OWN_START = 64, 4, 1000


class EpidemicModel(JumpModel):
    component_dimension: ClassVar[str] = "node"
    exits, rows_are_coordinates = ("absorbed",), False
    snapshot_steps: ClassVar[int] = 30_000
    # The states form a cube, on which each further node makes an elimination 7 times as long.
    most_cheap_states: ClassVar[int] = 2**12
    most_exact_states: ClassVar[int] = 2**14

    def __init__(
        self,
        description: dict[str, Any],
        graph: Graph,
        rates: tuple[float, float],
        observables: dict[str, Formula],
        features: dict[str, Formula],
    ) -> None:
        """The `rates` are β and γ."""
        self.description, self.read = description, graph.read
        self._observables, self._given = observables, features
        self.nodes = self.channels = len(graph.labels)
        self.width, self.components = packing.row_width(self.nodes), graph.labels
        by_node = Marginal("infection_probability", {"node": graph.labels}, holds="probabilities")
        self.marginal_layout = (by_node,)
        self.degrees = graph.weights.sum(axis=1)
        self.infections, self.recovery = graph.weights * rates[0], rates[1]
        self.infections.eliminate_zeros()
        # Infection never returns to a strongly connected part that it has left.
        parts, self._part_of = csgraph.connected_components(self.infections, connection="strong")
        self.notes = graph.notes + (
            f"Infection cannot pass both ways between the {parts:,} parts of this graph, of which "
            f"the largest has {np.bincount(self._part_of).max():,} of its {self.nodes:,} nodes. "
            "In the long run it survives only in the part where it lasts longest, and in what that "
            "part can infect. If several parts rival each other, run each by itself.",
        ) * (parts > 1)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_template"}

    @functools.cached_property
    def _template(self) -> Contagion:
        """A process whose tables all the others share."""
        strong = self.infections * (self.infections > STRONG * self.recovery)
        tokens = deal_tokens(self.infections - strong, self.recovery)
        kind, constants = self._guided(StiffContagion if strong.nnz else Contagion)
        sources = self.infections.tocsc()
        return kind(
            tokens,
            new_scratch(tokens),
            self.recovery,
            (sources.indptr.astype(np.int64), sources.indices.astype(np.int32), sources.data),
            strong_edges(strong) if strong.nnz else None,
            self.degrees.copy(),
            np.array([constant.value for constant in constants], float),
            np.zeros(0, np.uint8),
            0,
        )

    @functools.cached_property
    def _communities(self) -> np.ndarray:
        if self._given:
            return np.zeros(self.nodes, np.uint8)
        return communities(self.infections / self.recovery)

    @functools.cached_property
    def features(self) -> Features:  # type: ignore[override]
        if self._given:
            return Features(tuple(self._given), are_given=True)
        names = ["infected"]
        for number in range(1, self._communities.max() + 1):
            nodes = np.flatnonzero(self._communities == number)
            centre = self.components[nodes[self.degrees[nodes].argmax()]]
            names.append(f"infected of the {len(nodes):,} around node {centre}")
        return Features(tuple(names), exits=1)

    @property
    def has_rare_jumps(self) -> bool:  # type: ignore[override]
        return bool((self.infections.data < WEAK * self.recovery).any())

    def _guided(self, base: type[Contagion]) -> tuple[type[Contagion], list[Formula]]:
        """The class with the user's features, and the numbers that it needs."""
        constants: list[Formula] = []
        if not self._given:
            return base, constants
        body = generated.Body(constants)
        body.fill(self._given.values(), VARIABLES)
        source = _GUIDED.format(base=base.__name__, body=body.text(2))
        return generated.load(source, Path(__file__).parent).Guided, constants

    def process(self) -> Process:
        tokens, strong = self._template.tokens, self._template.strong
        fresh: dict[str, Any] = {
            "scratch": new_scratch(tokens),
            "strong": strong and strong.with_new_sums(),
        }
        # They are slow to find, and whoever wants features has asked how many there are.
        if (found := vars(self).get("_communities")) is not None:
            fresh |= {"communities": found, "community_count": len(self.features.names) - 1}
        return cast(Process, self._template._replace(**fresh))

    def starts(self, count: int, replica: int, stream: np.random.Generator) -> np.ndarray:
        """Outbreaks of all sizes. The replica's own lies in one of the best connected parts."""
        infected = np.zeros((1 + _SPREAD_STARTS, self.nodes), bool)
        home = np.flatnonzero(self._part_of == self._rivals[replica % len(self._rivals)])
        own = 1 + stream.integers(min(len(home), _LARGEST_OWN_START))
        infected[0, stream.choice(home, own, replace=False)] = True
        sizes = np.geomspace(self.nodes, 1, _SPREAD_STARTS).round().astype(int)
        for outbreak, size in zip(infected[1:], sizes, strict=True):
            outbreak[stream.choice(self.nodes, size, replace=False)] = True
        chosen = 1 + stream.integers(_SPREAD_STARTS, size=count)
        chosen[1:2], chosen[::2] = 1, 0
        return packing.encode(infected)[chosen]

    @functools.cached_property
    def _rivals(self) -> np.ndarray:
        """The parts within which infection has most ways to pass."""
        edges = self.infections.tocoo()
        part = self._part_of[edges.row]
        chances = edges.data / (edges.data + self.recovery) * (part == self._part_of[edges.col])
        return np.argsort(-np.bincount(part, chances, self._part_of.max() + 1))[:_RIVAL_PARTS]

    def rare_entries(self, rows: np.ndarray) -> Iterator[tuple[str, np.ndarray, float, bool]]:
        for nodes, pressures, life in weakly_joined(self.infections, self.recovery):
            name = (
                f"Infections along the weak edges into the {len(nodes):,} nodes around "
                f"{self.components[nodes[0]]}"
            )
            inside = np.isin(np.arange(self.nodes), nodes)
            rates, ill = (
                self._summed(packing.sum_by_row, rows, one, len(rows))
                for one in (pressures, inside)
            )
            own, others = (set(self._communities[one].tolist()) for one in (inside, ~inside))
            yield name, rates * (ill == 0), life, own.isdisjoint({0, *others})

    def decode(self, rows: np.ndarray) -> np.ndarray:
        return packing.decode(rows, self.nodes)

    def _summed(self, kernel: Any, rows: np.ndarray, terms: np.ndarray, size: int) -> np.ndarray:
        sums = np.zeros(size)
        if len(rows):
            rows, terms = for_kernel(rows, np.int32), for_kernel(terms, float)
            kernel(rows, terms, np.empty(self.nodes, np.uint32), sums)
        return sums

    def observables(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        values = {"infected": rows[:, 0].astype(float)}
        if any("infected_degree" in each.variables for each in self._observables.values()):
            degrees = self._summed(packing.sum_by_row, rows, self.degrees, len(rows))
            values["infected_degree"] = degrees
        return {name: formula.evaluate(values) for name, formula in self._observables.items()}

    def marginals(self, rows: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
        return [self._summed(packing.sum_by_node, rows, weights, self.nodes)]

    def explain(self, row: np.ndarray) -> str:
        return f"the rates overflow with {row[0]} nodes infected. Use a shorter unit of time."

    def enumerated(self, most: int) -> Enumeration | None:
        if self.nodes >= (most + 1).bit_length():
            return None
        masks, bits = np.arange(1, 2**self.nodes), 1 << np.arange(self.nodes)
        infected = masks[:, None] & bits > 0
        rates = np.where(infected, self.recovery, infected @ self.infections)
        ends = masks[:, None] ^ bits
        origins, flipped = np.nonzero((rates > 0) & (ends > 0))
        entries = rates[origins, flipped], (origins, ends[origins, flipped] - 1)
        jumps = sparse.csr_array(entries, (len(masks),) * 2)
        killing = self.recovery * (infected.sum(axis=1) == 1)
        chain = KilledChain(jumps, killing, np.arange(2**self.nodes), masks)
        return Enumeration(chain, packing.encode(infected))

    def refuse_if_irreversible(self) -> None:
        reached = np.diff(self.infections.indptr)
        first = int(reached.argmin())
        if reached[first] < self.nodes - 1:
            others = np.setdiff1d(np.arange(self.nodes), [first, *self.infections[[first]].indices])
            one, other = self.components[[first, others[0]]]
            raise NotReversible(
                f"with only {one} and {other} infected, {other} can recover, but {one} cannot "
                "infect it again"
            )

    def segment_overhead(self, rows: np.ndarray) -> float:
        tokens, strong = self._template.tokens, self._template.strong
        spares = np.diff(tokens.first_spares)
        costs = 0.05 + (DETOUR * (spares > 0) + MOVE * spares) / 2
        if strong:
            costs += np.diff(strong.firsts)
        by_row = self._summed(packing.sum_by_row, rows, costs, len(rows))
        return float(2 + np.mean(by_row + 0.25 * np.minimum(rows[:, 0], self.width)))
