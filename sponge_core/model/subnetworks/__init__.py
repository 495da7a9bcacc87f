"""Input subnetworks: the adapters and projections that turn an encoding into token vectors."""
