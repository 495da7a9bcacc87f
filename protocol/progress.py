"""The progress callback. It is the twin of `sponge_core.progress.Progress`."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""A callback that takes a task's name, the steps done and the total number of steps."""

JOBS_TASK = "jobs"
"""The name of the task that counts a study's finished jobs."""
