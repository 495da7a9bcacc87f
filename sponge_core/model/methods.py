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
    """A kind of model to train: by default SPONGE, and in a subclass a baseline or a plug-in."""

    fixed: ClassVar[Settings] = {}
    """The settings that define the method, which a study may not change."""
    defaults: ClassVar[Mapping[str, Settings]] = {}
    """For each profile, the method's own defaults, which a study may change."""
    can_be_averaged: ClassVar[bool] = True
    """Whether the mean of several clinics' weights is a model too, as FedAvg supposes."""

    def head(self) -> type["Head"]:
        """Return the class of the method's heads."""
        from sponge_core.model.heads.prototype import PrototypeHead

        return PrototypeHead


class SProto(Method):
    """The S-Proto baseline: a trained backbone and one projection, under a prototype head."""

    fixed: ClassVar[Settings] = {"adapters": 0, "projections": 1}
    defaults: ClassVar[Mapping[str, Settings]] = {"default": {"later_input_share": 1}}


class FineTuning(Method):
    """The fine-tuning baseline: a trained backbone under a linear head."""

    fixed: ClassVar[Settings] = {"adapters": 0, "projections": 0, "prototypes": 1}
    defaults: ClassVar[Mapping[str, Settings]] = {
        "default": {"later_input_share": 1},
        "paper": {"biases": True},
    }

    def head(self) -> type["Head"]:
        """Return the class of linear heads."""
        from sponge_core.model.heads.linear import LinearHead

        return LinearHead


class SingleAdapter(FineTuning):
    """The adapter baseline: fine-tuning of one adapter in every layer, and not of the backbone."""

    fixed: ClassVar[Settings] = {"adapters": 1, "projections": 0, "prototypes": 1}
    defaults: ClassVar[Mapping[str, Settings]] = {
        profile: {**defaults, "adapter_type": "lora", "adapter_layers": 0}
        for profile, defaults in FineTuning.defaults.items()
    }


BUILT_IN: dict[str, type[Method]] = {
    "sponge": Method,
    "s-proto": SProto,
    "fine-tuning": FineTuning,
    "adapter": SingleAdapter,
}


@cache
def get_method(name: str) -> Method:
    """Return a built-in or installed method. A job names its method, and never brings the code."""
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
        raise InputError(f"The method '{name}' is no subclass of sponge.Method. Make it one.")
    return method
