"""SPONGE: the frozen encoder, the competing subnetworks and their files."""
