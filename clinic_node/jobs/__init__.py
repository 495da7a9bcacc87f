"""The jobs that a node runs. `node.Node.run_job` is the entry for both Flower and gRPC."""
