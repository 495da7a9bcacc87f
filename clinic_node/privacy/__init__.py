"""What may leave a node: which figures, the hospital's approval, and the log of what left."""
