"""The process of a small network: straight-line code on counts that stay in registers.

A step waits for the one before it, so its cost is the length of the chain from counts to counts:
propensities, their running sums P (in a tree, not a row), comparisons with u P_last, and then

    counts += ν_0 + Σ_k [u P_last ≥ P_k] (ν_{k+1} − ν_k),

with no branch to mispredict and no table to wait for. The hazard and the faults are off that chain.
"""

from itertools import pairwise
from typing import NamedTuple

from flemingviot.models.formulas import Formula, apply, fold, number
from flemingviot.models.generated import Body
from flemingviot.models.reactions.network import LARGEST_COUNT, Network, guard

_MOST_CHANNELS, _MOST_SPECIES, _MOST_LINES = 40, 32, 500

_SOURCE = """\
@inline
def rates(constants, walker):
    {counts} overflow = walker
{rates}    return {pace} + overflow, {hazard}, {sums}


class Network(NamedTuple):
    constants: tuple

    def enter(self, row):
        overflow = np.nan if {any_largest} else 0.0
        return {entered} overflow

    def leave(self, walker, row):
        for k in range({width}):
            row[k] = np.int32(min(walker[k], {largest}.0))

    def pace(self, walker):
        return rates(self.constants, walker)[0]

    def hazard(self, walker):
        return rates(self.constants, walker)[1]

    def step(self, walker, stream):
        constants = self.constants
        {counts} overflow = walker
        _, _, {named_sums} = rates(constants, walker)
        bits, stream = next_bits(stream)
        level = uniform(bits) * p{last}
{jump}{absorbed}        return ({moved} overflow), KILLED if {is_absorbed} != 0 else MOVED, stream

    def position(self, walker):
        constants = self.constants
        {counts} overflow = walker
{position}        return {coordinates}

    def channel(self, row, number, target):
        constants = self.constants
        {counts} overflow = self.enter(row)
        self.copy_row(row, target)
{channel_rates}{channel_jumps}        return 0.0
"""


class Unrolled(NamedTuple):
    source: str
    constants: tuple[float, ...]


def unrolled(network: Network) -> Unrolled | None:
    """The source of the class `Network` and its field, or None if it would compile slowly."""
    species, channels = network.species, network.channels
    if len(channels) > _MOST_CHANNELS or len(species) > _MOST_SPECIES:
        return None
    constants: list[Formula] = []
    rates, absorbed, position, by_channel = (Body(constants) for _ in range(4))
    names, rates_names = _names(network, "x", None), _names(network, "x", rates)
    sums = _running_sums([channel.propensity for channel in channels])
    faults = [fault for channel in channels for fault in channel.faults]
    fatal = [
        apply("where", condition, fold("+", [channels[k].propensity for k in members]), number(0))
        for condition, members in network.exits
    ]
    parts = {
        "sums": _listed([rates.value(total, names) for total in sums]),
        "pace": rates.value(guard(sums[-1], faults), names),
        "hazard": rates.value(fold("+", fatal or [number(0)]), rates_names),
        "is_absorbed": absorbed.value(network.boundary.condition, _names(network, "y", absorbed)),
        "coordinates": _listed([position.value(part, names) for part in network.position]),
    }
    if len(rates.lines) + len(absorbed.lines) + len(position.lines) > _MOST_LINES:
        return None
    columns = range(len(species))
    source = _SOURCE.format(
        **parts,
        channel_jumps=_channel_jumps(network, by_channel),
        channel_rates=by_channel.text(2),
        rates=rates.text(1),
        absorbed=absorbed.text(2),
        position=position.text(2),
        jump="".join(f"        y{k} = {_moved(network, k)}\n" for k in columns),
        counts=_listed([f"x{k}" for k in columns]),
        moved=_listed([f"y{k}" for k in columns]),
        entered=_listed([f"np.float64(row[{k}])" for k in columns]),
        any_largest=" | ".join(f"(row[{k}] == {LARGEST_COUNT})" for k in columns),
        named_sums=_listed([f"p{k}" for k in range(len(channels))]),
        last=len(channels) - 1,
        width=len(species),
        largest=LARGEST_COUNT,
    )
    return Unrolled(source, tuple(constant.value for constant in constants))


def _listed(items: list[str]) -> str:
    return ", ".join(items) + ","


def _names(network: Network, letter: str, body: Body | None) -> dict[str, str]:
    """The floats that hold the counts; and the gauges, if there is a `body` to compute them."""
    names = {name: f"{letter}{k}" for k, name in enumerate(network.species)}
    for gauge in network.boundary.gauges if body else ():
        names[gauge] = body.value(network.boundary.formula(gauge), names)
    return names


def _running_sums(terms: list[Formula]) -> list[Formula]:
    """Sklansky's tree. Rounding keeps them in order, and equal across a term that is 0."""
    if len(terms) == 1:
        return terms
    half = (len(terms) + 1) // 2
    left, right = _running_sums(terms[:half]), _running_sums(terms[half:])
    return left + [apply("+", left[-1], total) for total in right]


def _added(terms: list[str]) -> str:
    half = (len(terms) + 1) // 2
    return terms[0] if len(terms) == 1 else f"({_added(terms[:half])} + {_added(terms[half:])})"


def _moved(network: Network, column: int) -> str:
    """The expression for a count after the jump."""
    amounts = [dict(channel.change).get(network.species[column], 0) for channel in network.channels]
    terms = [f"(x{column} + {amounts[0]}.0)" if amounts[0] else f"x{column}"]
    for k, (before, after) in enumerate(pairwise(amounts)):
        if after != before:
            terms.append(f"({after - before}.0 if p{k} <= level else 0.0)")
    return _added(terms)


def _channel_jumps(network: Network, body: Body) -> str:
    names, lines = _names(network, "x", body), []
    conditions = {k: condition for condition, members in network.exits for k in members}
    for k, channel in enumerate(network.channels):
        rate = channel.guarded
        if k in conditions:
            rate = apply("where", conditions[k], number(0), rate)
        lines.append(f"if number == {k}:")
        for name, amount in channel.change:
            column = network.species.index(name)
            lines.append(f"    target[{column}] = min(row[{column}] + {amount}, {LARGEST_COUNT})")
        lines.append(f"    return {body.value(rate, names)} + overflow")
    return "".join(f"        {line}\n" for line in lines)
