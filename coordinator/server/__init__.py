"""The coordinator's gRPC server, which a pilot's nodes and operators call."""
