"""Errors whose message is written for the user, and never quotes a note or a note's id."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A file or a setting cannot be used. The message names the place and the fix."""


class TrainingError(RuntimeError):
    """Training went wrong, and its result must not be kept."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Return a space and a sentence that offers the choice nearest to `word`, or '' if none is."""
    nearest = get_close_matches(word, list(choices), n=1)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""


def require_within(option: str, value: int, least: int, most: int) -> None:
    """Refuse a value of the flag `--option` that is out of range."""
    if not least <= value <= most:
        raise InputError(f"--{option} is {value}. Give a number from {least} to {most:,}.")
