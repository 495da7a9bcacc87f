"""A clinic's node: it holds the notes, runs jobs, and lets only aggregates and weights leave."""
