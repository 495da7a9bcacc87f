"""`ModelSettings`: the settings that a study gives, over the defaults of its profile and method.

`sponge_core.setting_groups` describes each setting. This module does not import torch.
"""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from pydantic import BaseModel, SerializerFunctionWrapHandler, model_serializer, model_validator

from sponge_core import setting_groups as groups
from sponge_core.errors import InputError, suggestion
from sponge_core.model.methods import get_method

DEFAULT_BACKBONE = groups.DEFAULT_BACKBONE

FINE_TUNING_ONLY = frozenset(
    {"epochs", "replay_notes", "replay_weight", "head_lr", "bias_lr", "input_lr"}
    | {"lens_lr", "later_head_share", "later_input_share", "hydra", "most_heads"}
    | {"most_tokens", "patience", "proximal", "backbone_lr"}
)
"""The settings that have no effect on the genesis."""

# A study that began with recipe 1 resumes with it. These settings had other defaults then.
_RECIPE_1_DEFAULTS = {
    **{"window": 126, "pretrain_steps": 1200, "epochs": 6, "exploration": 0.5},
    **{"head_lr": 3e-3, "input_lr": 3e-4, "token_dropout": 0.1},
}
# Recipe 1 had none of these settings, and behaved as these values do.
_RECIPE_1_IMPLIED = {
    **{"recipe": 1, "cut": "even", "lower_case": False, "precision": "full", "middle_depth": 2 / 3},
    **{"sharpness": 12, "voters": 0, "hydra": "nearest", "most_heads": 0, "synonyms": False},
    **{"shortlist": 0, "later_input_share": 1, "calibrate": False},
    **{"lens": False, "lens_lr": 2e-3, "later_head_share": 1},
}
# These settings are newer than recipe 2's first checkpoints, whose digests must not change.
_STORED_ONLY_IF_CHANGED = (
    *("most_tokens", "features", "adapter_type", "train_embeddings", "biases", "start"),
    *("backbone_lr", "patience", "proximal", "options"),
)

# The paper states these sizes and equations, and has none of Sponge's additions.
_PAPER_PUBLISHED = {
    **{"backbone": "FacebookAI/xlm-roberta-base", "adapters": 6, "projections": 3, "prototypes": 5},
    **{"features": "top", "sharpness": 1, "biases": False, "voters": 0, "hydra": "nearest"},
    **{"most_heads": 0, "start": "random", "pretrain_steps": 0, "train_embeddings": True},
    **{"lens": False, "calibrate": False, "replay_notes": 0, "shortlist": 0, "token_dropout": 0},
    **{"later_head_share": 1, "later_input_share": 1, "synonyms": False, "titles_per_language": 1},
}
# The paper leaves these open. They follow from its parameter counts, or are usual for XLM-R.
_PAPER_INFERRED = {
    **{"precision": "full", "lower_case": False, "cut": "even", "window": 510, "most_tokens": 510},
    **{"adapter_layers": 0, "epochs": 20, "exploration": 0.5, "patience": 3},
    **{"head_lr": 1e-4, "bias_lr": 1e-4, "input_lr": 1e-4, "backbone_lr": 2e-5},
}


class ModelSettings(groups.AllSettings):
    """Everything that shapes a model and its training.

    A setting may be given flat (`head_lr=0.01`) or in its group (`training={"head_lr": 0.01}`),
    and is always read and stored flat. One that is not given takes the default of the method, or
    else of the profile, or else of the recipe.
    """

    GROUPS: ClassVar[dict[str, type[BaseModel]]] = {
        "encoder": groups.EncoderSettings,
        "subnetworks": groups.SubnetworkSettings,
        "head": groups.HeadSettings,
        "pretraining": groups.PretrainingSettings,
        "training": groups.TrainingSettings,
    }

    @property
    def trains_backbone(self) -> bool:
        """Whether the backbone's own weights are trained, as they are when there is no adapter."""
        return not self.adapters

    @property
    def input_subnetworks(self) -> int:
        """The number of input subnetworks, which are the pairs of an adapter and a projection."""
        return (self.adapters or 1) * (self.projections or 1)

    @classmethod
    def from_stored(cls, settings: Mapping[str, Any]) -> Self:
        """Read the settings of a checkpoint, job or exported model. Recipe 1 stored no `recipe`."""
        get_method(str(settings.get("method", "sponge")))  # Says plainly if it is not installed.
        return cls.model_validate({"recipe": 1, **settings})

    @classmethod
    def flatten(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Return the settings with each one lifted out of its group. Values are not validated."""
        flat = {key: value for key, value in given.items() if key not in cls.GROUPS}
        for key, value in flat.items():
            is_misspelt_group = isinstance(value, Mapping) and key not in cls.model_fields
            if is_misspelt_group and (hint := suggestion(str(key), cls.GROUPS)):
                raise InputError(f"unknown key '{key}'.{hint}")
        for group in (key for key in given if key in cls.GROUPS):
            if not isinstance(given[group], Mapping):
                raise InputError(f"'{group}' must hold settings with values, as in {{key: value}}.")
            for key, value in given[group].items():
                cls._require_in_group(key, group)
                if key in flat:
                    raise InputError(f"'{key}' is given both alone and under '{group}'. Keep one.")
                flat[key] = value
        return flat

    @classmethod
    def _require_in_group(cls, key: str, group: str) -> None:
        if key not in cls.model_fields:
            hint = suggestion(str(key), cls.model_fields)
            raise InputError(f"unknown key '{key}' under '{group}'.{hint}")
        home = next((name for name, kind in cls.GROUPS.items() if key in kind.model_fields), None)
        if home != group:
            place = f"under '{home}'" if home else "out of the group"
            raise InputError(f"'{key}' does not belong under '{group}'. Move it {place}.")

    @model_validator(mode="before")
    @classmethod
    def _add_defaults(cls, settings: Any) -> Any:
        if not isinstance(settings, dict):
            return settings
        settings = cls.flatten(settings)
        profile = str(settings.get("profile", "default"))
        method = get_method(str(settings.get("method", "sponge")))
        defaults: dict[str, object] = {}
        if settings.get("recipe") in (1, "1"):
            defaults |= _RECIPE_1_DEFAULTS | _RECIPE_1_IMPLIED
        if profile == "paper":
            defaults |= _PAPER_PUBLISHED | _PAPER_INFERRED
        return {**defaults, **method.defaults.get(profile, {}), **method.fixed, **settings}

    @model_validator(mode="after")
    def _require_fit_to_method(self) -> Self:
        for key, value in get_method(self.method).fixed.items():
            if getattr(self, key) != value:
                raise ValueError(f"the method {self.method} always has {key}: {value}. Remove it")
        if self.method == "sponge" and not (self.adapters and self.projections):
            raise ValueError(
                "SPONGE needs an adapter and a projection. To train the backbone instead, use "
                "method: s-proto"
            )
        return self

    @model_serializer(mode="wrap")
    def _stored_form(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Return the settings flat, as earlier releases stored them, so that digests stay valid."""
        last = {"epochs", *groups.TrainingSettings.model_fields}
        items = sorted(dump(self).items(), key=lambda item: item[0] in last)
        if (self.profile, self.method) != ("default", "sponge"):
            return dict(items)
        implied = [(key, type(self).model_fields[key].default) for key in _STORED_ONLY_IF_CHANGED]
        if self.recipe == 1:
            implied += _RECIPE_1_IMPLIED.items()
        return dict(item for item in items if item not in implied)
