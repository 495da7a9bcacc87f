"""Who may call the coordinator: its certificate authority, and its members."""
