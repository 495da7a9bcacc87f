"""Attacks on a model's update, run by its trainer to learn what the update gives away."""
