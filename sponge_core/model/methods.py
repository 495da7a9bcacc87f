"""The methods: which subnetworks read a note, and which head scores it. None needs torch to load.

All of them share one genesis recipe, one training loop and one checkpoint format.
"""

from collections.abc import Mapping
from functools import cache
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, ClassVar

from sponge_core.errors import InputError, suggestion

if TYPE_CHECKING:
    from sponge_core.model.heads.base import Head

ENTRY_POINTS = "sponge.methods"

Settings = Mapping[str, object]


class Method:
    """SPONGE itself. Any other method overrides some of this."""

    fixed: ClassVar[Settings] = {}
    """The settings that make it what it is."""
    defaults: ClassVar[Mapping[str, Settings]] = {}
    """By profile: those in which it differs from the profile, unless a study gives them."""
    can_be_averaged: ClassVar[bool] = True
    """Whether the mean of several clinics' weights is a model too, as FedAvg supposes."""

    def head(self) -> type["Head"]:
        from sponge_core.model.heads.prototype import PrototypeHead

        return PrototypeHead


class SProto(Method):
    """One trained backbone and one projection, under prototypes."""

    fixed: ClassVar[Settings] = {"adapters": 0, "projections": 1}
    defaults: ClassVar[Mapping[str, Settings]] = {"default": {"later_input_share": 1}}


class _WithLinearHead(Method):
    defaults: ClassVar[Mapping[str, Settings]] = {
        "default": {"later_input_share": 1},
        "paper": {"biases": True},
    }

    def head(self) -> type["Head"]:
        from sponge_core.model.heads.linear import LinearHead

        return LinearHead


class FineTuning(_WithLinearHead):
    fixed: ClassVar[Settings] = {"adapters": 0, "projections": 0, "prototypes": 1}


class SingleAdapter(_WithLinearHead):
    fixed: ClassVar[Settings] = {"adapters": 1, "projections": 0, "prototypes": 1}
    defaults: ClassVar[Mapping[str, Settings]] = {
        profile: {**own, "adapter_type": "lora", "adapter_layers": 0}
        for profile, own in _WithLinearHead.defaults.items()
    }


BUILT_IN: dict[str, type[Method]] = {
    "sponge": Method,
    "s-proto": SProto,
    "fine-tuning": FineTuning,
    "adapter": SingleAdapter,
}


@cache
def get_method(name: str) -> Method:
    """A job can only name a method: the code is what this machine's owner has installed."""
    if name in BUILT_IN:
        return BUILT_IN[name]()
    installed = entry_points(group=ENTRY_POINTS)
    if name not in installed.names:
        names = [*BUILT_IN, *sorted(installed.names)]
        hint = suggestion(name, names) or f" Choose from: {', '.join(names)}."
        raise InputError(
            f"The method '{name}' is not installed here.{hint} Or install the package that has it."
        )
    try:
        method = installed[name].load()()
    except Exception as error:
        raise InputError(
            f"The method '{name}' cannot be loaded from {installed[name].value} "
            f"({type(error).__name__}). Mend its package, or install it again."
        ) from error
    if not isinstance(method, Method):
        raise InputError(f"The method '{name}' is no subclass of deploy.Method. Make it one.")
    return method
