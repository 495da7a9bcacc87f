"""Forwards to `protocol.jobs.results` until its importers are changed."""

from protocol.jobs.results import (
    GROUPS,
    Analysis,
    Estimate,
    Faithfulness,
    Group,
    Grouping,
    HeadChoice,
)

__all__ = ["GROUPS", "Analysis", "Estimate", "Faithfulness", "Group", "Grouping", "HeadChoice"]
