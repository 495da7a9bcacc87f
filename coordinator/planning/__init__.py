"""Pure functions that decide which job runs next. Start with `planner.py`."""
