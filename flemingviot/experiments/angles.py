"""A trajectory of two torsion angles, the user's or a simulated one, and its periodic boxes."""

import itertools
import re
from pathlib import Path
from typing import Any

import numpy as np

from cluster.errors import require
from flemingviot.experiments.walks import walk
from flemingviot.readers.columns import Column
from flemingviot.readers.loading import load
from flemingviot.readers.roles import Roles, Use, account, roles_of
from flemingviot.readers.tables import Table, table_in_memory
from flemingviot.readers.text import text_of
from flemingviot.wording import counted

SIDE = 20
CENTRES = (np.arange(SIDE) + 0.5) * 360 / SIDE - 180
_NAMES = {"phi", "φ", "ϕ"}, {"psi", "ψ"}
# (weight, φ, ψ, concentration) of the stand-in's wells, loosely after a small peptide's.
_WELLS = (1.0, -80, 80, 5), (0.8, 80, -80, 5), (0.15, 175, 175, 3), (0.04, -70, -45, 6)
_FLOOR, _SITES, _STEPS_PER_FRAME = 2e-4, 100, 20


def read_angles(source: Any) -> tuple[np.ndarray, str]:
    """(frames, 2) in degrees, and what was read."""
    found, name = load(source, "--angles", pairs=False)
    table = found if isinstance(found, Table) else table_in_memory(found, name, index=False)
    table.require_even_rows()
    lines = text_of(Path(source)).lines() if found is table else ()
    above = " ".join(itertools.islice(lines, 50))
    needs = "two angles, and neither may only rise like a time. Among more, name them phi and psi"
    roles = roles_of(table, Use(lambda _: _readings(table, above), needs))
    angles = np.column_stack([table.numbers(*roles[name]) for name in "φψ"]).astype(float)
    read = counted(len(table), "frame") + account(table, roles)
    if abs(angles).max() > 2 * np.pi + 0.01:
        return angles, f"{read}; in degrees"
    return np.degrees(angles), f"{read}; in radians, as no angle exceeds 2π"


def _readings(table: Table, above: str) -> list[Roles]:
    """Text, with the lines `above` it, may have a time or a residue too, as GROMACS writes them."""
    named = [[c for c in table.columns if words.intersection(c.words)] for words in _NAMES]
    columns = table.columns
    if [len(found) for found in named] == [1, 1]:
        columns = named[0] + named[1]
    elif table.width == 3 and above and not columns[2].is_numeric:
        require(
            columns[2].distinct == 1,
            f"{table.name} holds the angles of several residues. Keep the rows of one.",
        )
        columns = columns[:2]
    elif table.width == 3 and above and _is_time(columns[0]):
        is_swapped = re.findall(r"\bp[hs]i\b", above.lower())[-2:] == ["psi", "phi"]
        columns = columns[:0:-1] if is_swapped else columns[1:]
    are_angles = len(columns) == 2 and not any(map(_is_time, columns))
    return [{"φ": columns[:1], "ψ": columns[1:]}] * are_angles


def _is_time(column: Column) -> bool:
    return len(column.cells) >= 10 and bool(np.all(column.steps > 0))


def simulate_angles(frames: int, stream: np.random.Generator) -> np.ndarray:
    """A Metropolis walk among wells on a fine periodic grid. It is not a molecule."""
    places = np.indices((_SITES, _SITES)).reshape(2, -1).T * 360 / _SITES - 180 + 180 / _SITES
    law = np.full(len(places), _FLOOR)
    for weight, *centre, concentration in _WELLS:
        law += weight * np.exp(
            concentration * (np.cos(np.radians(places - centre)) - 1).sum(axis=1)
        )
    sites = np.arange(len(places)).reshape(_SITES, _SITES)
    shifts = (1, 0), (-1, 0), (0, 1), (0, -1), (0, 0)
    targets = np.column_stack([np.roll(sites, shift, (0, 1)).ravel() for shift in shifts])
    chances = np.minimum(law[targets] / law[:, None], 1) / 4
    return places[walk(chances, targets, int(law.argmax()), frames - 1, stream, _STEPS_PER_FRAME)]


def boxes_of(angles: np.ndarray) -> np.ndarray:
    """The box of each pair of angles in degrees, numbered in the order of (φ, ψ)."""
    cells = (np.floor((angles + 180) * SIDE / 360) % SIDE).astype(int)
    return cells[..., 0] * SIDE + cells[..., 1]


def centre_of(boxes: Any) -> np.ndarray:
    return CENTRES[np.stack(np.divmod(boxes, SIDE), axis=-1)]


def parse_place(place: Any, option: str) -> np.ndarray:
    """Two angles in degrees, from "-80,80" or a pair of numbers."""
    try:
        angles = np.array(place.split(",") if isinstance(place, str) else place, dtype=float)
    except (ValueError, TypeError):
        angles = np.empty(0)
    require(
        angles.shape == (2,) and np.isfinite(angles).all(),
        f"{option} is {place!r}. Give two angles in degrees, as in {option}=-80,80.",
    )
    return angles


def other_peak(visits: np.ndarray, taken: int) -> int:
    """The box, other than `taken`, that is most visited and farthest from any more visited one."""
    places = centre_of(np.arange(SIDE**2))
    gaps = np.linalg.norm((places[:, None] - places + 180) % 360 - 180, axis=2) * SIDE / 360
    higher = visits > visits[:, None]
    higher[:, taken] = True
    # A box beside a higher one is on that one's slope, and is chosen only if there is no peak.
    score = visits * np.maximum(np.where(higher, gaps, np.inf).min(axis=1) - 2, 1e-9)
    score[taken] = -1
    return int(score.argmax())
