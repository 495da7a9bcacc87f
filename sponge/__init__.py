"""Sponge's Python API: train a diagnosis model across clinics that cannot share their notes."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from deploy.api import *  # noqa: F403
else:
    from deploy.api import __all__, __dir__, __getattr__  # noqa: F401
