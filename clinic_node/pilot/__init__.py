"""A node in a pilot: it dials the coordinator, and lets leave only what its hospital allows."""
