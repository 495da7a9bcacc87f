"""Notes: reading, splitting, checking and inventing them."""
