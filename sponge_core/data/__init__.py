"""Clinical notes: reading, checking, splitting, importing and inventing them.

A note is read in one direction. `source` finds its files, `entries` reads their rows, and `notes`
gathers the rows into notes, labels them, and has `splits` split them.
"""
