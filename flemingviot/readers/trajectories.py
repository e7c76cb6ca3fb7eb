"""Discrete trajectories, with any labels, from files and from memory."""

import re
from typing import Any

import numpy as np

from cluster.errors import require
from flemingviot.readers.cells import Label
from flemingviot.readers.labels import check_spellings, distinct_labels, label_array, sorted_labels
from flemingviot.readers.roles import Columns
from flemingviot.readers.series import Series, SeriesFinder
from flemingviot.wording import counted, shortened
from mcmc.trajectories import CHUNK, GAP, Trajectories

MAX_FRAMES = 2_000_000_000


def read_trajectories(
    sources: Any, column: str | int | None = None, columns: Columns = None
) -> Trajectories:
    """Read a path, an array, a list of labels, a data frame, or a list of any of these."""
    require(column is None or columns is None, "--column and --columns are both given. Keep one.")
    finder = SeriesFinder(column, columns)
    series = list(finder.series(sources, "the trajectory"))
    name = str(finder.paths[0]) if finder.paths else "the trajectory"
    name += f" (and {len(finder.paths) - 1} more)" * (len(finder.paths) > 1)
    frames, runs = sum(len(each.values) for each in series), sum(len(s.ends) + 1 for s in series)
    require(
        frames + runs <= MAX_FRAMES,
        f"{name}: {frames:,} frames, and the limit is {MAX_FRAMES:,}. Keep every tenth frame.",
    )
    encoder = _Encoder(frames + runs)
    for each in series:
        encoder.add(each)
    labels = encoder.finish()
    require(len(labels), f"{name} has no frames, or only gaps (-1). Check the data.")
    notes = check_spellings(labels, name)
    if labels.dtype.kind == "i" and labels[0] < GAP:
        notes += (f"{labels[0]} was taken as a state, but -1 always marks a gap.",)
    read = f"{counted(runs, 'trajectory', 'trajectories')}, {counted(frames, 'frame')} and "
    read += counted(len(labels), "state")
    read += "".join([*dict.fromkeys(each.account for each in series)][:4])
    return Trajectories(encoder.frames, np.array(encoder.starts), labels, name, notes, read)


class _Encoder:
    """Numbers the labels as they turn up, and renumbers them in order at the end."""

    def __init__(self, total: int) -> None:
        self.frames: np.ndarray = np.empty(total, dtype=np.int16)
        self.starts = [0]
        self.code_of: dict[Label, int] = {GAP: GAP}
        self.first_words: dict[str, tuple[Series, int]] = {}

    def add(self, series: Series) -> None:
        at, ends = self.starts[-1], np.append(series.ends, len(series.values))
        self.starts += (at + ends + np.arange(1, len(ends) + 1)).tolist()
        for first in range(0, len(series.values), CHUNK):
            codes = self._encode(series, first)
            inside = ends[slice(*ends.searchsorted([first, first + len(codes)]))]
            codes = np.insert(codes, inside - first, GAP) if len(inside) else codes
            self.frames[at : at + len(codes)] = codes
            at += len(codes)
        self.frames[at : self.starts[-1]] = GAP

    def _encode(self, series: Series, first: int) -> np.ndarray:
        labels, codes = distinct_labels(
            series.values[first : first + CHUNK],
            lambda row: series.place(first + row),
            "Write -1 for a frame with no state, and cluster or bin real numbers first.",
            whole=True,
        )
        for code, label in enumerate(labels):
            if label not in self.code_of:
                self.code_of[label] = len(self.code_of) - 1
                if isinstance(label, str) and len(self.first_words) < 3:
                    self.first_words[label] = series, first + int(np.argmax(codes == code))
        if len(self.code_of) > np.iinfo(self.frames.dtype).max:
            self.frames = self.frames.astype(np.int32)
        return np.array([self.code_of[label] for label in labels], self.frames.dtype).take(codes)

    def finish(self) -> np.ndarray:
        self._refuse_stray_words()
        labels = sorted_labels(self.code_of.keys() - {GAP})
        position = np.full(len(labels) + 1, GAP, dtype=self.frames.dtype)
        position[[self.code_of[label] for label in labels]] = np.arange(len(labels))
        if np.any(position[:-1] != np.arange(len(labels))):
            for first in range(0, len(self.frames), CHUNK):
                part = self.frames[first : first + CHUNK]
                part[:] = position.take(part)
        return label_array(labels)

    def _refuse_stray_words(self) -> None:
        """One word, once, among many numbers is a slip or a footer, and not a state."""
        if len(self.first_words) != 1 or len(self.code_of) < 4:
            return
        ((word, (series, row)),) = self.first_words.items()
        require(
            not re.search(r"\d", word)
            and (len(self.frames) < 50 or np.count_nonzero(self.frames == self.code_of[word]) > 1),
            f"{series.place(row)}: {shortened(word)!r} stands alone among numbered states. Give "
            "it a number, write -1 for a gap, or start the line with #.",
        )
