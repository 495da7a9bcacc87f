"""Heads, which turn a note's token vectors into a logit for each category."""
