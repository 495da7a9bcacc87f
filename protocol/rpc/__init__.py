"""A pilot's gRPC service: its definition, its identities, and the client's end of it."""

import os

# gRPC reads these once. The system's resolver is the one that a hospital's IT has set up, and
# each failed call gets a message of our own.
os.environ.setdefault("GRPC_DNS_RESOLVER", "native")
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
