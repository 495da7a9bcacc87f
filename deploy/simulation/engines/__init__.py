"""The two engines that carry a simulation's jobs: Flower on Ray, and gRPC."""
