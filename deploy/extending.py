"""What a method from another package is built on. `docs/methods.md` has an example."""

from sponge_core.methods import Method
from sponge_core.model.head import Head
from sponge_core.settings import ModelSettings

__all__ = ["Head", "Method", "ModelSettings"]
