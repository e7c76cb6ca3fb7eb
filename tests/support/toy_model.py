"""A new kind of model, whole: real-valued states in discrete time, with two named exits.

Each coordinate follows x′ = memory · x + noise, with variance 1 at rest. The first one is watched.
"""

from typing import ClassVar

import numpy as np
from scipy import stats

from flemingviot.models.description import Description
from flemingviot.models.model import Model
from flemingviot.models.propagator import ALIVE, Segments


class Autoregression(Description):
    kind: ClassVar = "autoregression"

    left: float
    right: float
    memory: float = 0.8
    dt: float = 0.5

    def build(self):
        return AutoregressionModel(self)

    def truth(self):
        """By quadrature: the decay rate, the mean of x, and the left exit's share."""
        nodes, weights = np.polynomial.legendre.leggauss(200)
        half = (self.right - self.left) / 2
        x, weights = self.left + half * (nodes + 1), half * weights
        step = stats.norm(self.memory * x[:, None], np.sqrt(1 - self.memory**2))
        values, vectors = np.linalg.eig((step.pdf(x) * weights).T)
        law = np.abs(vectors[:, values.real.argmax()])
        law /= law.sum()
        left, right = law @ step.cdf(self.left)[:, 0], law @ step.sf(self.right)[:, 0]
        return (left + right) / self.dt, law @ x, left / (left + right)


class AutoregressionModel(Model):
    width, components, exits = 2, np.array(["x", "y"]), ("left", "right")

    def __init__(self, keys):
        self.description, self.keys, self.time_step = keys.stored_keys(), keys, keys.dt

    def starts(self, count, replica, stream):
        return stream.uniform(-0.5, 0.5, (count, 2))

    def observables(self, states):
        return {"x": states[:, 0]}

    def propagator(self):
        return self

    def advance(self, states, duration, stream):
        keys, steps = self.keys, np.zeros(len(states))
        exits, spread = np.full(len(states), ALIVE), np.sqrt(1 - keys.memory**2)
        for _ in range(round(duration / keys.dt)):
            states = keys.memory * states + spread * stream.standard_normal(states.shape)
            steps += (alive := exits == ALIVE)
            exits[alive & (states[:, 0] < keys.left)] = 0
            exits[alive & (states[:, 0] > keys.right)] = 1
        return Segments(states, steps * keys.dt, exits, int(steps.sum()))
