"""Proof of lineage that rests on digests and signatures, and not on trust in the coordinator."""
