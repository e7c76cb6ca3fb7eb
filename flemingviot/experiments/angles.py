"""A trajectory of two torsion angles, the user's or a simulated one, and its periodic boxes."""

import itertools
import re
from pathlib import Path
from typing import Any

import numpy as np

from cluster.errors import InputError, require
from flemingviot.experiments.walks import walk
from mcmc.reading import files, layout, tables

SIDE = 20
CENTRES = (np.arange(SIDE) + 0.5) * 360 / SIDE - 180
_NAMES = ("phi", "φ", "ϕ"), ("psi", "ψ")
# (weight, φ, ψ, concentration) of the stand-in's wells, loosely after a small peptide's.
_WELLS = (1.0, -80, 80, 5), (0.8, 80, -80, 5), (0.15, 175, 175, 3), (0.04, -70, -45, 6)
_FLOOR, _SITES, _STEPS_PER_FRAME = 2e-4, 100, 20


def read_angles(source: Any) -> tuple[np.ndarray, list[str]]:
    """(frames, 2) in degrees, and notes on how they were read."""
    table = _table(source)
    named = [table.named(words) for words in _NAMES]
    columns = [found[0] for found in named] if all(len(found) == 1 for found in named) else None
    notes = []
    if columns is None and table.width == 3 and _is_text(source):
        columns = _beside_a_time_or_residue(table, Path(source))
        notes = (
            [f"φ and ψ were read from columns {columns[0] + 1} and {columns[1] + 1}."]
            if columns
            else []
        )
    require(
        columns or table.width == 2,
        f"{table.name} has {table.width} column{'s' * (table.width != 1)}. Give a row of two "
        "angles for each frame, or name the two columns phi and psi in a header.",
    )
    angles = np.column_stack([table.numbers(k) for k in columns or (0, 1)]).astype(float)
    for k, values in zip(columns or (0, 1), angles.T, strict=True):
        require(
            len(values) < 10 or not np.all(np.diff(values) > 0),
            f"{table.name}, column {k + 1}: it only ever rises, like a time. Give two angles.",
        )
    if abs(angles).max() > 2 * np.pi + 0.01:
        return angles, notes
    return np.degrees(angles), [
        *notes,
        f"No angle in {table.name} exceeds 2π, so they were read as radians.",
    ]


def _is_text(source: Any) -> bool:
    return files.is_path(source) and files.format_of(Path(source)) == "text"


def _beside_a_time_or_residue(table: tables.Table, path: Path) -> list[int] | None:
    """The angles among three columns, as PLUMED and GROMACS write them."""
    if not table.is_numeric(2):
        require(
            len(set(table.columns[2])) == 1,
            f"{table.name} holds the angles of several residues. Keep the rows of one.",
        )
        return [0, 1]
    if len(table) < 10 or not table.is_numeric(0) or not np.all(np.diff(table.columns[0]) > 0):
        return None
    comments = " ".join(line for _, line in itertools.islice(layout.numbered_lines(path), 50))
    order = re.findall(r"\bp[hs]i\b", comments.lower())[-2:]
    return [2, 1] if order == ["psi", "phi"] else [1, 2]


def _table(source: Any) -> tables.Table:
    name = "--angles"
    if tables.is_frame(source):
        return tables.table_of_frame(source, name, index=False)
    if _is_text(source):
        return tables.read_table(Path(source))
    if files.is_path(source):
        name, source = str(source), files.load_array(Path(source))
    try:
        array = np.asarray(source)
    except ValueError:
        raise InputError(f"{name} has rows of unequal length. Give two angles in each.") from None
    require(array.ndim == 2 and array.size, f"{name} must hold a row of two angles for each frame.")
    return tables.Table(name, list(array.T), None, lambda row: f"{name}, row {row}")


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
