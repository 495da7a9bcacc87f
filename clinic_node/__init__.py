"""A clinic's node: it holds the notes, does jobs, and lets only aggregates and weights leave."""
