"""The process of a small network: straight-line code on counts that stay in registers.

A step waits for the one before it, so its cost is the length of the chain from counts to counts:
propensities, their running sums P (in a tree, not a row), comparisons with u P_last, and then

    counts += ν_0 + Σ_k [P_k ≤ u P_last] (ν_{k+1} − ν_k),

with no branch to mispredict and no table to wait for. The hazard and the faults are off that chain.
"""

from itertools import pairwise
from typing import NamedTuple

from flemingviot.formulas.generated import Body
from flemingviot.formulas.tree import Formula, apply, fold, number, variable
from flemingviot.models.reactions.network import LARGEST_COUNT, Network, guard

_MOST_CHANNELS, _MOST_SPECIES, _TERMS_PER_LINE = 40, 32, 3
# The lines that are worth compiling: always, at most, and for each that a step would interpret.
_USUAL_LINES, _MOST_LINES, _LINES_PER_INTERPRETED = 650, 1700, 30
_FEW_CHANNELS = 4
# LLVM has to see the zero of a choice to make it a mask.
_ZERO, _UNIFORM = variable("the zero"), variable("the uniform")

_SOURCE = """\
class Network(NamedTuple):
    constants: tuple

    def enter(self, row):
        overflow = np.nan if {any_largest} else 0.0
        return {entered} overflow

    def leave(self, walker, row):
        for k in range({width}):
            row[k] = np.int32(min(walker[k], {largest}.0))

    def rate_bound(self, walker):
        {unpack} = self.constants, walker
{rate_bound_lines}        return {rate_bound} + overflow

    def hazard(self, walker):
        {unpack} = self.constants, walker
{hazard_lines}        return {hazard}

    def step(self, walker, stream):
        {unpack} = self.constants, walker
        bits, stream = next_bits(stream)
        u = uniform(bits)
{step_lines}        return ({moved} overflow), KILLED if {absorbed} != 0 else MOVED, stream

    def features(self, walker, values):
        {unpack} = self.constants, walker
{features_lines}
    def channel(self, row, number, target):
        {unpack} = self.constants, self.enter(row)
        self.copy_row(row, target)
{channel_lines}{jumps}        return 0.0
"""


class Unrolled(NamedTuple):
    source: str
    constants: tuple[float, ...]


def unrolled(network: Network, interpreted: float = 0.0) -> Unrolled | None:
    """The source of the class `Network` and its field, or None if it would compile slowly.

    It may be longer, the more lines a step would have `interpreted` in its stead.
    Each method computes all that it needs. LLVM shares the work once it has inlined them.
    """
    species, channels = network.species, network.channels
    if len(channels) > _MOST_CHANNELS or len(species) > _MOST_SPECIES:
        return None
    most = min(max(_USUAL_LINES, _LINES_PER_INTERPRETED * interpreted), _MOST_LINES)
    constants: list[Formula] = []
    bodies = {k: Body(constants) for k in ("rate_bound", "hazard", "step", "features", "channel")}
    rate_bound, hazard, step, features, by_channel = bodies.values()
    names = {name: f"x{k}" for k, name in enumerate(species)}
    rates = [channel.propensity for channel in channels]
    faults = [fault for channel in channels for fault in channel.faults]
    fatal = [
        apply("where", condition, fold("+", [rates[k] for k in members]), number(0))
        for condition, members in network.exits
    ]
    total = guard(fold("+", rates), faults)
    if sum(map(_size, [total, *fatal, *network.measured.values()])) > _TERMS_PER_LINE * most:
        return None
    in_step = names | {_UNIFORM.name: "u", _ZERO.name: "0.0"}
    in_step |= {f"passed {k}": step.value(part, in_step) for k, part in enumerate(_passes(rates))}
    counts = after_jump(network, [variable(f"passed {k}") for k in range(len(rates) - 1)], _ZERO)
    moved = {name: step.value(count, in_step) for name, count in counts.items()}
    results = {
        "rate_bound": rate_bound.value(total, names),
        "hazard": hazard.value(fold("+", fatal or [number(0)]), _gauged(network, names, hazard)),
        "moved": _listed(list(moved.values())),
        "absorbed": step.value(network.boundary.condition, _gauged(network, moved, step)),
    }
    features.fill(network.measured.values(), names)
    if sum(len(body.lines) for body in bodies.values()) > most:
        return None
    columns = range(len(species))
    source = _SOURCE.format(
        **results,
        jumps=_jumps(network, names, by_channel),
        **{f"{name}_lines": body.text(2) for name, body in bodies.items()},
        unpack=f"constants, ({_listed(list(names.values()))} overflow)",
        entered=_listed([f"np.float64(row[{k}])" for k in columns]),
        any_largest=" | ".join(f"(row[{k}] == {LARGEST_COUNT})" for k in columns),
        width=len(species),
        largest=LARGEST_COUNT,
    )
    return Unrolled(source, tuple(constant.value for constant in constants))


def _size(formula: Formula) -> int:
    return 1 + sum(map(_size, formula.arguments))


def _listed(items: list[str]) -> str:
    return ", ".join(items) + ","


def _gauged(network: Network, names: dict[str, str], body: Body) -> dict[str, str]:
    boundary = network.boundary
    return names | {gauge: body.value(boundary.formula(gauge), names) for gauge in boundary.gauges}


def _running_sums(terms: list[Formula]) -> list[Formula]:
    """Sklansky's tree. Rounding keeps them in order, and equal across a term that is 0."""
    if len(terms) == 1:
        return terms
    half = (len(terms) + 1) // 2
    left, right = _running_sums(terms[:half]), _running_sums(terms[half:])
    return left + [apply("+", left[-1], total) for total in right]


def _passes(rates: list[Formula]) -> list[Formula]:
    """For each channel but the last, the condition that a later one fires."""
    share, sums = _UNIFORM, _running_sums(rates)
    if len(rates) > _FEW_CHANNELS:
        return [apply("<=", total, apply("*", share, sums[-1])) for total in sums[:-1]]
    # (1 − u) P_k ≤ u (P_last − P_k) takes more work, but need not wait for the total.
    rest = apply("+", number(1), apply("negative", share))
    return [
        apply("<=", apply("*", rest, before), apply("*", share, after))
        for before, after in zip(sums[:-1], _running_sums(rates[::-1])[-2::-1], strict=True)
    ]


def after_jump(network: Network, passes: list[Formula], zero: Formula) -> dict[str, Formula]:
    """Each count, given for each channel but the last whether a later one fires."""
    changes = [dict(channel.change) for channel in network.channels]
    terms = {name: [variable(name)] for name in network.species}
    for name, amount in changes[0].items():
        terms[name] = [apply("+", variable(name), number(amount))]
    for passed, (before, after) in zip(passes, pairwise(changes), strict=True):
        gaps = {name: after.get(name, 0) - before.get(name, 0) for name in before | after}
        gaps = {name: gap for name, gap in gaps.items() if gap}
        for name, gap in gaps.items():
            # LLVM makes branches of choices that share a condition, but not of products with it.
            if len(gaps) == 1:
                terms[name].append(apply("where", passed, number(gap), zero))
            else:
                term = passed if abs(gap) == 1 else apply("*", number(abs(gap)), passed)
                terms[name].append(term if gap > 0 else apply("negative", term))
    return {name: fold("+", parts) for name, parts in terms.items()}


def _jumps(network: Network, names: dict[str, str], body: Body) -> str:
    names, lines = _gauged(network, names, body), []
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
