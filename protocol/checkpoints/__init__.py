"""Checkpoints: their manifests, their files, and how a child may differ from its parent."""
