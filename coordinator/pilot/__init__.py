"""The coordinator of a pilot, as a gRPC server."""
