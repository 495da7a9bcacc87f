"""A program that runs two Ray nodes on loopback and prints the cluster's address.

It kills the second node when it reads a line. It starts only in `isolated_environment`.
"""

import sys

from deploy.simulation.engines.ray_isolation import require_isolated

if __name__ == "__main__":
    require_isolated()
    from ray.cluster_utils import Cluster

    resources = {"num_cpus": 1, "object_store_memory": 100 * 2**20, "include_dashboard": False}
    cluster = Cluster(initialize_head=True, head_node_args=resources)
    second_node = cluster.add_node(**resources)
    print(cluster.address, flush=True)
    for _ in sys.stdin:
        cluster.remove_node(second_node, allow_graceful=False)
        print("lost", flush=True)
    cluster.shutdown()
