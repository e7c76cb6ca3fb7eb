"""Run a command beside a private Ray cluster of two one-core nodes, both on this machine.

python examples/ray/two_nodes.py ray status
"""

import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from cluster import kernel_cache
from cluster.on_ray.connection import environment


def main(command: list[str], home: Path) -> int:
    # Without this file, Ray's job server asks cloud metadata addresses what it runs on.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    # The settings of --ray local: loopback only, a token, no reports. Ray reads them on import.
    private = environment("local") | {"HOME": str(home), "RAY_TMPDIR": str(home)}
    private["FLEMINGVIOT_CACHE"] = str(kernel_cache.folders()[0])  # It outlasts this home.
    os.environ.clear()
    os.environ.update(private)
    from ray.cluster_utils import Cluster  # isort: skip
    import psutil  # Comes with Ray.

    node = {"num_cpus": 1, "num_gpus": 0, "resources": {"TPU": 0}}
    try:
        cluster = Cluster()
        # By default Ray takes a quarter of a minute to give a node up.
        watchful = {"health_check_period_ms": 300, "health_check_initial_delay_ms": 1000}
        head = cluster.add_node(**node, include_dashboard=True, _system_config=watchful)
        # Nodes that share a folder delete each other's copies of a job's --working-dir.
        apart = {"temp_dir": str(home / "second"), "dashboard_agent_listen_port": 0}
        cluster.add_node(**node, **apart, node_name="second")
        os.environ["RAY_ADDRESS"] = cluster.address
        os.environ["RAY_API_SERVER_ADDRESS"] = f"http://{head.webui_url}"
        return subprocess.call(command)
    finally:
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                child.kill()


if __name__ == "__main__":
    # In /tmp, since the paths of Ray's sockets must be short.
    with tempfile.TemporaryDirectory(prefix="fv-", dir="/tmp", ignore_cleanup_errors=True) as home:
        sys.exit(main(sys.argv[1:], Path(home)))
