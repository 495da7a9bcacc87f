"""Founds a pilot's coordinator, and keeps track of the members who may call it."""
