"""Each particle method on each kind of problem: its reader of tallies, and its rounds."""

from typing import Any

import numpy as np

from cluster.program import Program
from flemingviot.particles.listed import ListedSystem
from flemingviot.particles.methods import InfiniteSwap, Plain, Swap
from flemingviot.particles.shards import Shard, exchange
from flemingviot.quasistationary.problem import Problem
from flemingviot.quasistationary.subject import Subject
from flemingviot.stratified import system as stratified
from flemingviot.stratified.subject import StratifiedModel
from flemingviot.stratified.terrain import TableTerrain


def particle_system(problem: Problem, name: str, swap_rate: float | None = None) -> Any:
    """The `particles.rounds.System` of `plain`, `swap` or `ins`. Its `model` is a `Subject`."""
    model, listed = problem.subject(paired=name != "plain"), problem.given.chain is not None
    method: Any = Plain() if name == "plain" else InfiniteSwap()
    if name == "swap":
        usual = np.median(model.totals[0]) if listed else 2 * model.scale.pace
        method = Swap(float(usual / 4 if swap_rate is None else swap_rate))
    if listed:
        return ListedSystem(model, method)
    if name == "plain":
        from flemingviot.models.flying import UnlistedSystem

        return UnlistedSystem(model)
    from flemingviot.models.pairs.system import paired_system

    return paired_system(model.measures, model.scale, method)


def rounds_of(problem: Problem, options: dict[str, Any]) -> tuple[Subject, Program, float | None]:
    """With the swap rate, if the method has one."""
    name, seed, is_whole = options["method"], options["seed"], options["effort"]["shards"] == 1
    if name == "stratified":
        inner, strata = problem.subject(paired=False), problem.given.strata
        assert strata is not None
        terrain = inner.space if strata.positions is None else TableTerrain(inner, strata.positions)
        system = stratified.StratifiedSystem(StratifiedModel(inner, terrain, strata))
        sharded = Program(system.advance_shard, seed, stratified.exchange)
        return system.model, Program(system.advance, seed) if is_whole else sharded, None
    other = particle_system(problem, name, options["swap_rate"])
    sharded = Program(Shard(other).advance, seed, exchange)
    swap_rate = other.method.swap_rate if name == "swap" else None
    return other.model, Program(other.advance, seed) if is_whole else sharded, swap_rate
