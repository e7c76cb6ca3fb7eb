"""Infinite swapping within a block of neighbouring rungs.

Swaps that are infinitely quick leave walker σ(r) at rung r with probability

    ρ(σ) ∝ Π_r w(r, σ(r)),    w(r, i) = exp(−β_r U_i).

The sum over all σ is a permanent, which is built up over subsets of the walkers. With the walkers
in order of energy, rows and columns can be scaled so that w(i, i) = 1 and w ≤ 1 elsewhere: nothing
overflows, and the sum is at least 1.
"""

import math
from typing import NamedTuple

import numpy as np

from cluster.compiling import inline, tight_kernel
from cluster.streams import Stream, next_bits, uniform

BLOCK = 4


class Block(NamedTuple):
    """Scratch space. The caller fills in `energies`, and reads the rest."""

    energies: np.ndarray
    ranked: np.ndarray
    """The walkers' places in the block, from the lowest energy to the highest."""
    drawn: np.ndarray
    """The place of the walker that each rung gets."""
    coldest: np.ndarray
    """By place: the probability of getting the block's coldest rung."""
    weights: np.ndarray
    sums: np.ndarray
    """For each set of k walkers: the sum over their ways to fill the k hottest rungs."""

    @classmethod
    def new(cls) -> "Block":
        (energies, coldest), (ranked, drawn) = np.zeros((2, BLOCK)), np.zeros((2, BLOCK), np.int64)
        return cls(energies, ranked, drawn, coldest, np.zeros((BLOCK, BLOCK)), np.zeros(1 << BLOCK))


@inline
def _rank(energies: np.ndarray, ranked: np.ndarray, size: int) -> None:
    for place in range(size):
        rank = 0
        for other in range(size):
            tied = (energies[other] == energies[place]) & (other < place)
            rank += (energies[other] < energies[place]) | tied
        ranked[np.uint64(rank)] = place


@inline
def _weigh(block: Block, gaps: np.ndarray, size: int) -> None:
    energies, ranked, weights = block.energies, block.ranked, block.weights
    for rung in range(size):
        weights[rung, rung] = 1.0
        gap = cost = 0.0
        for i in range(rung + 1, size):
            gap += gaps[i - 1]
            cost += gap * (energies[ranked[i]] - energies[ranked[i - 1]])
            weights[rung, i] = math.exp(-cost)
        gap = cost = 0.0
        for i in range(rung - 1, -1, -1):
            cost += gap * (energies[ranked[i + 1]] - energies[ranked[i]])
            gap += gaps[i]
            weights[rung, i] = math.exp(-cost) if cost else 1.0


@tight_kernel
def permute(block: Block, gaps: np.ndarray, stream: Stream) -> Stream:
    """Draw σ from ρ. `gaps` are the differences in β along the block, from its coldest rung."""
    size, ranked, weights, sums = len(gaps) + 1, block.ranked, block.weights, block.sums
    _rank(block.energies, ranked, size)
    _weigh(block, gaps, size)
    sums[0], left = 1.0, (1 << size) - 1
    for members in range(1, left + 1):
        rung, total = size, 0.0
        for i in range(BLOCK):
            rung -= members >> i & 1
        for i in range(BLOCK):
            if members >> i & 1:
                total += weights[np.uint64(rung), i] * sums[np.uint64(members ^ 1 << i)]
        sums[members] = total
    for i in range(size):
        block.coldest[ranked[i]] = weights[0, i] * sums[left ^ 1 << i] / sums[left]
    for rung in range(size):
        bits, stream = next_bits(stream)
        level, chosen = uniform(bits) * sums[np.uint64(left)], 0
        for i in range(size):
            share = (left >> i & 1) * weights[rung, i] * sums[np.uint64(left & ~(1 << i))]
            chosen += ((level >= 0) & (share > 0)) * (i - chosen)
            level -= share
        block.drawn[rung] = ranked[np.uint64(chosen)]
        left ^= 1 << chosen
    return stream
