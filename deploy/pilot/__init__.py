"""A pilot from Python: its coordinator, its operator and its nodes."""
