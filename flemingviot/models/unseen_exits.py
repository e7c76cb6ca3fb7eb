"""Exits too rare for a run without bins to have met, which may yet rival the killing it saw."""

from typing import Any

from flemingviot.models.space import Space

# In a particle-time M an exit of rate r goes unseen with chance exp(−rM). So if the error is above
# a few times 1/M, as it is wherever exits have been counted, none that matters can be missing.
_FEWEST_EXITS = 3.0
# Killing so soft that only this many steps of it could shift the rate by its error is not an exit.
_FEWEST_STEPS = 1000.0


class UnseenExits:
    """It keeps its side runs, which are made only for a run whose error is small enough."""

    def __init__(self, space: Space, paired: bool) -> None:
        self._space, self._paired = space, paired
        self._audits: list[Any] = []

    def doubt(self, rate: float, error: float, time: float, pace: float) -> str | None:
        """For a run of this much `time`, summed over its particles, that step at this `pace`."""
        if not self._space.can_be_killed or not error * time < _FEWEST_EXITS:
            return None
        if not self._audits:
            from flemingviot.stratified.exit_audit import ExitAudit

            least_hazard = error * time * pace / _FEWEST_STEPS
            self._audits.append(ExitAudit.of(self._space, rate, least_hazard))
        # Pairs do reach rare exits, so the rate may hold those already.
        return self._audits[0] and self._audits[0].missed_flux(rate * self._paired, error)
