"""A pilot's gRPC protocol: the service definition, credentials, and the client."""

import os

# gRPC reads these once, on import. Use the system's resolver, which a hospital's IT has set up,
# and silence gRPC's own log, since Sponge explains each failed call.
os.environ.setdefault("GRPC_DNS_RESOLVER", "native")
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
