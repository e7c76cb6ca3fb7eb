"""Starts for scouts, further than a walk could go: fire one reaction up to a billion times.

Where the mean drift there carries on in the same direction, a well or endless growth lies ahead.
"""

from collections.abc import Callable, Iterator

import numpy as np

from flemingviot.models.formulas import COMPARISONS, Formula
from flemingviot.models.reactions.network import LARGEST_COUNT, Network

_FIRINGS = np.unique(np.geomspace(1, LARGEST_COUNT // 2, 300).astype(np.int64))
_NEAR, _FINER = 1000, 64
_MOST_WORDS = 1 << 24


def _walls(formula: Formula, tests: tuple[str, ...]) -> Iterator[Formula]:
    """Comparisons that could bar the way at a single state."""
    if formula.operation in tests:
        yield formula
    for side in formula.arguments:
        yield from _walls(side, tests)


def leaps(network: Network, rates_at: Callable[[np.ndarray], np.ndarray]) -> list[np.ndarray]:
    """States that can be reached, each where such a drift ends. `rates_at` is by channel."""
    channels, width = network.channels, len(network.species)
    if len(_FIRINGS) * len(channels) ** 2 * width > _MOST_WORDS:
        return []
    changes = np.array(
        [[dict(c.change).get(name, 0) for name in network.species] for c in channels]
    )
    walls = [wall for c in channels for wall in _walls(c.propensity, ("==", "!="))]
    walls += _walls(network.absorbing, tuple(COMPARISONS))

    def onward(channel: int, firings: np.ndarray) -> np.ndarray:
        """Whether the drift is so, after each of these firings that can be reached."""
        change = changes[channel]
        rows = network.initial + firings[:, None] * change
        rows = rows[((rows >= 0) & (rows < LARGEST_COUNT // 2)).all(axis=1)]
        rates, counts = rates_at(rows.astype(np.int32)), network.counts(rows)
        is_open = (rates[:, channel] > 0) & np.isfinite(rates).all(axis=1)
        for left, right in (wall.arguments for wall in walls):
            sides = np.sign(left.evaluate(counts) - right.evaluate(counts))
            is_open &= sides == sides[:1]
        drifts = rates[np.logical_and.accumulate(is_open)] @ changes
        return (drifts * change > 0)[:, change != 0].all(axis=1)

    found = []
    for channel, change in enumerate(changes):
        if not rates_at(network.initial[None])[0, channel] > 0:
            continue
        outward = onward(channel, firings := np.append(0, _FIRINGS))
        edges = np.flatnonzero(np.diff(outward, prepend=False, append=False))
        for first, after in edges.reshape(-1, 2):
            low = firings[after - 1]
            if after == len(outward):
                low = min(low, 2 * firings[first] + _NEAR)
            elif low >= _NEAR:
                high = firings[after]
                while high - low > 1:
                    between = np.linspace(low, high, _FINER).astype(np.int64)
                    last = int(np.append(onward(channel, between), False).argmin()) - 1
                    low, high = between[last], between[last + 1]
            if low >= _NEAR:
                found.append((network.initial + low * change).astype(np.int32))
    return found
