"""The workers that suit a program, on the Ray that this process is connected to."""

from cluster.on_ray.parcels import Consignment
from cluster.on_ray.shards import Shards
from cluster.on_ray.tasks import Tasks
from cluster.program import Workers


def connected_workers(program: Consignment, threads: int | None) -> Workers:
    return (Shards if program.has_shards else Tasks)(program.parcel, threads)
