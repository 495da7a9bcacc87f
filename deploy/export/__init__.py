"""Exports a checkpoint as a model folder, with the files that prove its origin."""
