"""Pure functions that decide which job runs next. Start with `planner.ready_jobs`."""
