"""Which cores a run takes.

Ray lets work wait for ever for a CPU that is taken. So the work itself asks for none and is pinned
to nodes, while a placement group, which nothing waits for, tells other jobs that they are in use.
"""

from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from cluster.errors import require
from cluster.on_ray.internals import free_cpus


class Cores:
    """At most `most` of the cluster's free cores. If none is free, one of each node is shared."""

    def __init__(self, most: int | None, before: "Cores | None" = None) -> None:
        self._here = ray.get_runtime_context().get_node_id()
        alive = [node for node in ray.nodes() if node["Alive"]]
        sizes = {node["NodeID"]: int(node["Resources"].get("CPU", 0)) for node in alive}
        require(
            any(sizes.values()),
            "--ray: no node of the cluster has a CPU. Add a worker node, or give --ray local.",
        )
        reported = free_cpus()
        # Reports lag, so the cores that this run held `before` a recovery may still look taken.
        own = before._nodes if before and not before._sharing else []
        free = {node: max(int(reported.get(node, 0)), own.count(node)) for node in sizes}
        self._sharing: bool = not any(free.values())
        if self._sharing:
            free = {node: min(size, 1) for node, size in sizes.items()}
        # Every node's first core comes before any node's second, which spreads a small run.
        ranked = sorted((rank, node) for node, count in free.items() for rank in range(count))
        self._nodes: list[str] = [node for _, node in ranked[:most]]
        self._claims: list[Any] = []
        self._claimed = 0

    def __len__(self) -> int:
        return len(self._nodes)

    def on(self, core: int | None) -> dict[str, Any]:
        """Ray's options for work on this core, or with None, beside the driver."""
        node = self._here if core is None else self._nodes[core]
        return {"scheduling_strategy": NodeAffinitySchedulingStrategy(node, soft=False)}

    def claim(self, count: int) -> None:
        """Mark the first `count` cores as taken."""
        nodes = self._nodes[self._claimed : count]
        if nodes and not self._sharing:
            selectors = [{"ray.io/node-id": node} for node in nodes]
            bundles = [{"CPU": 1.0} for _ in nodes]
            self._claims.append(ray.util.placement_group(bundles, bundle_label_selector=selectors))
            self._claimed = count

    def release(self) -> None:
        while self._claims:
            ray.util.remove_placement_group(self._claims.pop())
