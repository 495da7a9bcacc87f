"""Named sources of notes, each turned into the plain table that every command reads."""
