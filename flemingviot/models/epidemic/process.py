"""The epidemic as a `Process`, which fires one of the tokens that the infected nodes hold.

The tokens in play lie side by side. From the middle up are the first tokens, which thus list the
infected nodes, and from the middle down are the spare ones.
"""

from typing import Any, NamedTuple

import numpy as np

from cluster.compiling import inline, prefetch
from cluster.streams import Stream, next_bits, pick
from flemingviot.models.epidemic import rows
from flemingviot.models.epidemic.rows import whole
from flemingviot.models.epidemic.tokens import Tokens

# From so many tokens on, the tables outgrow the cache, and steps are drawn in batches.
_MANY, _BATCH, _GRAIN = 2048, 32, 127


class Walker(NamedTuple):
    infected: int
    spares: int
    bound: int
    """At least the number of tokens, and known before the last step has ended."""
    drawn: int
    """How many of a batch are left."""


class Scratch(NamedTuple):
    """The state of the one walker."""

    mask: np.ndarray
    census: np.ndarray
    """The number infected, from which to clear the mask of a walker that was dropped."""
    holders: np.ndarray
    """The node that holds the token in each place."""
    middle: int
    spares: np.ndarray
    """The spare token in each place below the middle."""
    places: np.ndarray
    """The place of each spare token that is in play."""
    batch: np.ndarray


def private_zeros(size: int, dtype: type) -> np.ndarray:
    """An array that shares no cache line with another thread's."""
    return np.zeros(size + 64, dtype)[32:-32]


def new_scratch(tokens: Tokens) -> Scratch:
    nodes, spares = len(tokens.first_spares) - 1, int(tokens.first_spares[-1])
    return Scratch(
        mask=private_zeros(len(tokens.hubs), np.uint64),
        census=private_zeros(1, np.int64),
        holders=private_zeros(spares + nodes + 1, np.uint32),
        middle=spares,
        spares=private_zeros(spares, np.uint32),
        places=private_zeros(spares, np.uint32),
        batch=private_zeros(_BATCH, np.uint64),
    )


@inline
def infected_node(scratch: Scratch, place: int) -> int:
    return whole(scratch.holders[np.uint64(scratch.middle + place)])


@inline
def _hand_out(tokens: Tokens, scratch: Scratch, node: int, spares: int) -> int:
    token = whole(tokens.first_spares[np.uint64(node)])
    while tokens.owners[np.uint64(token)] == node:
        spares += 1
        place = np.uint64(scratch.middle - spares)
        scratch.holders[place], scratch.spares[place] = node, token
        scratch.places[np.uint64(token)] = place
        token += 1
    return spares


@inline
def _take_back(tokens: Tokens, scratch: Scratch, node: int, spares: int) -> int:
    token = whole(tokens.first_spares[np.uint64(node)])
    while tokens.owners[np.uint64(token)] == node:
        hole, last = scratch.places[np.uint64(token)], np.uint64(scratch.middle - spares)
        scratch.holders[hole], scratch.spares[hole] = scratch.holders[last], scratch.spares[last]
        scratch.places[scratch.spares[last]] = hole
        spares -= 1
        token += 1
    return spares


@inline
def lay_out(tokens: Tokens, scratch: Scratch, row: np.ndarray) -> Walker:
    """Put this row's tokens in play, in place of the last walker's."""
    count, spares, mask = whole(row[0]), whole(0), scratch.mask
    if rows.is_listed(count, len(row)):
        for place in range(scratch.census[0]):
            mask[rows.word_of(infected_node(scratch, place))] = 0
        for place in range(count):
            node = whole(row[np.uint64(1 + place)])
            rows.flip(mask, node, whole(1))
            spares = _hand_out(tokens, scratch, node, spares)
    else:
        for index in range(len(mask)):
            mask[index] = rows.read_word(row, index)
            hubs = mask[index] & tokens.hubs[index]
            while hubs:
                node, hubs = rows.lowest_node(hubs, index)
                spares = _hand_out(tokens, scratch, node, spares)
    rows.list_infected(row, scratch.holders, scratch.middle)
    scratch.census[0] = count
    return Walker(count, spares, count + spares, 0)


@inline
def settle(
    tokens: Tokens, scratch: Scratch, walker: Walker, node: int, place: int, recovers: int
) -> tuple[Walker, int]:
    """Let the node in this place recover; or else infect the node, if it is susceptible.

    Which it is cannot be predicted, so arithmetic stands in for the branches.
    """
    count, spares = walker.infected, walker.spares
    stays, last = infected_node(scratch, place), infected_node(scratch, count - 1)
    catches = 1 - rows.bit(scratch.mask, node)
    changes = catches | recovers
    rows.flip(scratch.mask, node, changes)
    scratch.holders[np.uint64(scratch.middle + place)] = stays ^ ((stays ^ last) & -recovers)
    scratch.holders[np.uint64(scratch.middle + count)] = node
    scratch.census[0] = infected = count + catches - recovers
    if changes & rows.bit(tokens.hubs, node):
        if recovers:
            spares = _take_back(tokens, scratch, node, spares)
        else:
            spares = _hand_out(tokens, scratch, node, spares)
    outcome = changes << (infected == 0)  # IDLE, MOVED or KILLED.
    return Walker(infected, spares, count + 1 + spares, walker.drawn), outcome


@inline
def _coarse_place(walker: Walker, bits: np.uint64) -> tuple[int, np.uint64]:
    """A place in a range that covers those in play, and that a few steps seldom change."""
    below, above = walker.spares | _GRAIN, (walker.bound - walker.spares) | _GRAIN
    offset, bits = pick(bits, below + above)
    return whole(offset) - below, bits


@inline
def _draw_batch(tokens: Tokens, scratch: Scratch, walker: Walker, stream: Stream) -> Stream:
    """Draw the next steps' random bits, and fetch the slots that they will most likely pick."""
    table = tokens.table
    for k in range(_BATCH):
        scratch.batch[k], stream = next_bits(stream)
        place, bits = _coarse_place(walker, scratch.batch[k])
        place = min(max(place, -walker.spares), walker.infected)
        row = np.uint64(infected_node(scratch, place) + table.size * (place < 0))
        first, stop = table.first_slots[row], table.first_slots[row + np.uint64(1)]
        prefetch(table.thresholds, np.uint64(2) * (first + pick(bits, stop - first)[0]))
    return stream


@inline
def fire(
    tokens: Tokens, scratch: Scratch, walker: Walker, stream: Stream
) -> tuple[Walker, int, int, Stream]:
    """Fire a random token. Returns the walker, the outcome, the node concerned, and the stream.

    A place is drawn below a bound until it is in play, so the processor need not wait for the last
    step's outcome to begin this one.
    """
    count, spares, bound, drawn = walker
    while True:
        if bound < _MANY:
            bits, stream = next_bits(stream)
            offset, bits = pick(bits, bound)
            place = whole(offset) - spares
        else:
            if drawn == 0:
                stream, drawn = _draw_batch(tokens, scratch, walker, stream), _BATCH
            drawn -= 1
            place, bits = _coarse_place(walker, scratch.batch[np.uint64(drawn)])
        if -spares <= place < count:
            break
    holder = infected_node(scratch, place)
    target = whole(tokens.table.attempt(holder, whole(place < 0), bits)[0])
    sign = target >> 63  # KILL is −1, and stands for the holder.
    node = target ^ (sign & ~holder)
    walker, outcome = settle(
        tokens, scratch, Walker(count, spares, bound, drawn), node, place, -sign
    )
    return walker, outcome, node, stream


class Contagion(NamedTuple):
    tokens: Tokens
    scratch: Scratch
    recovery: float
    sources: tuple[np.ndarray, np.ndarray, np.ndarray]
    """The rates of infection, as the index pointers, indices and values of compressed columns."""
    strong: Any
    """The edges that the tokens leave out, if the class is `StiffContagion`."""
    degrees: np.ndarray
    constants: np.ndarray
    """These two serve the subclass that is written for the user's features."""
    communities: np.ndarray
    """For each node, the feature that counts it; or else 0."""
    community_count: int

    def enter(self, row: np.ndarray) -> Walker:
        return lay_out(self.tokens, self.scratch, row)

    def leave(self, walker: Walker, row: np.ndarray) -> None:
        row[0] = count = walker.infected
        if rows.is_listed(count, len(row)):
            for place in range(count):
                row[np.uint64(1 + place)] = infected_node(self.scratch, place)
        else:
            for index in range(len(self.scratch.mask)):
                rows.write_word(row, index, self.scratch.mask[index])

    def rate_bound(self, walker: Walker) -> float:
        return (walker.infected + walker.spares) * self.tokens.rate

    def hazard(self, walker: Walker) -> float:
        return self.recovery * (walker.infected == 1)

    def step(self, walker: Walker, stream: Stream) -> tuple[Walker, int, Stream]:
        walker, outcome, _, stream = fire(self.tokens, self.scratch, walker, stream)
        return walker, outcome, stream

    def features(self, walker: Walker, values: np.ndarray) -> None:
        for community in range(self.community_count + 1):
            values[community] = 0.0
        for place in range(walker.infected if self.community_count else 0):
            values[self.communities[np.uint64(infected_node(self.scratch, place))]] += 1.0
        values[0] = walker.infected

    def channel(self, row: np.ndarray, number: int, target: np.ndarray) -> float:
        """Node `number` recovers or is infected. This takes the place of any walker."""
        walker, (firsts, sources, rates) = self.enter(row), self.sources
        rate, place, recovers = 0.0, 0, rows.bit(self.scratch.mask, number)
        if recovers:
            rate = self.recovery - self.hazard(walker)
            while infected_node(self.scratch, place) != number:
                place += 1
        else:
            for edge in range(firsts[number], firsts[number + 1]):
                rate += rates[edge] * rows.bit(self.scratch.mask, sources[edge])
        if rate > 0:
            moved, _ = settle(self.tokens, self.scratch, walker, number, place, recovers)
            self.leave(moved, target)
            # Undo it, since strong edges were not told.
            settle(self.tokens, self.scratch, moved, number, moved.infected - 1, 1 - recovers)
        return rate

    def copy_row(self, source: np.ndarray, target: np.ndarray) -> None:
        for word in range(source[0] + 1 if rows.is_listed(source[0], len(source)) else len(source)):
            target[np.uint64(word)] = source[np.uint64(word)]


@inline
def infected_degree(process: Contagion, walker: Walker) -> float:
    total = 0.0
    for place in range(walker.infected):
        total += process.degrees[np.uint64(infected_node(process.scratch, place))]
    return total
