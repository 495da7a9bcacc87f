"""Two Ray nodes on loopback. It prints their address, and loses one node for each line it reads."""

import sys

from deploy.simulation.engines.ray_isolation import require_isolated

if __name__ == "__main__":
    require_isolated()
    from ray.cluster_utils import Cluster

    each = {"num_cpus": 1, "object_store_memory": 100 * 2**20, "include_dashboard": False}
    cluster = Cluster(initialize_head=True, head_node_args=each)
    other = cluster.add_node(**each)
    print(cluster.address, flush=True)
    for _ in sys.stdin:
        cluster.remove_node(other, allow_graceful=False)
        print("lost", flush=True)
    cluster.shutdown()
