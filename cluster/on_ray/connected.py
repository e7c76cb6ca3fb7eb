"""The workers that suit a program, on the Ray that this process is connected to."""

from cluster.on_ray.shards import Shards
from cluster.on_ray.tasks import Tasks
from cluster.program import Program, Workers


def connected_workers(program: Program, threads: int | None) -> Workers:
    return (Tasks if program.exchange is None else Shards)(program, threads)
