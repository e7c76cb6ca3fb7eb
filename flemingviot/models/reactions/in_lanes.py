"""The `LaneProcess` of a small network. Each reaction is tried in every lane, with no branch."""

from itertools import accumulate
from typing import Any

from flemingviot.formulas.tree import Formula, apply, fold, number, variable
from flemingviot.formulas.vector_code import IMPORTS, VectorMethods
from flemingviot.models.process import FEWEST_VECTORS
from flemingviot.models.reactions.network import Network, guard
from flemingviot.models.reactions.unrolled import after_jump

_HEAD = """

class Network(NamedTuple):
    constants: np.ndarray

    size = {size}

    def dimension(self):
        return {dimension}
"""


def in_lanes(network: Network) -> tuple[str, Any]:
    """The source of the class `Network`, and its field."""
    species, channels, boundary = network.species, network.channels, network.boundary
    rates = [variable(f"rates[{k}]") for k in range(len(channels))]
    names = {name: f"x[{k}]" for k, name in enumerate(species)} | {"the level": "level"}
    methods = VectorMethods(names | {one.name: one.name for one in rates})
    gauges = {variable(gauge): boundary.formula(gauge) for gauge in boundary.gauges}

    def sums(terms: list[Formula]) -> list[Formula]:
        return list(accumulate(terms, lambda total, term: apply("+", total, term)))

    propensities = [channel.propensity for channel in channels]
    faults = [fault for channel in channels for fault in channel.faults]
    fatal = [
        apply(
            "where", condition.with_parts(gauges), fold("+", [rates[k] for k in members]), number(0)
        )
        for condition, members in network.exits
    ]
    passes = [apply("<=", total, variable("the level")) for total in sums(rates)[:-1]]
    features = dict(enumerate(network.measured.values()))
    size = max(len(species), len(channels), len(features), FEWEST_VECTORS)
    text = IMPORTS + _HEAD.format(size=size, dimension=len(species))
    total = guard(sums(propensities)[-1], faults)
    text += methods.write("write_rates(self, x, values)", dict(enumerate(propensities)), total)
    text += methods.write("hazard_at(self, x, rates)", {}, fold("+", fatal or [number(0)]))
    moved = dict(enumerate(after_jump(network, passes, number(0)).values()))
    text += methods.write("write_jump(self, x, rates, level, values)", moved)
    text += methods.write("exit_at(self, x)", {}, boundary.condition.with_parts(gauges))
    text += methods.write("write_features(self, x, values)", features)
    return text + methods.functions, methods.numbers
