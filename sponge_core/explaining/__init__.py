"""Which words of a note speak for a diagnosis."""
