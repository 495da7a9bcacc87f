"""Messages about a job: its offer, progress and result. `Job` itself is in `protocol.study`."""
