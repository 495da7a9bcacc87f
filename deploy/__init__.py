"""Wires Sponge's packages together. `import deploy` gives the same API as `import sponge`."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from deploy.api import *  # noqa: F403
else:
    from deploy.api import __all__, __dir__, __getattr__  # noqa: F401
