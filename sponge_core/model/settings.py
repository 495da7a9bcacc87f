"""Everything that shapes a model and its training. `docs/model.md` explains each setting."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from sponge_core.model.methods import get_method

DEFAULT_BACKBONE = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

Rate = Annotated[float, Field(gt=0, allow_inf_nan=False)]

Share = Annotated[float, Field(ge=0, le=1)]

FINE_TUNING_ONLY = frozenset(
    {"epochs", "replay_notes", "replay_weight", "head_lr", "bias_lr", "input_lr"}
    | {"lens_lr", "later_head_share", "later_input_share", "hydra", "most_heads"}
    | {"most_tokens", "patience", "proximal", "backbone_lr"}
)
"""Settings that leave the genesis as it is."""

# Recipe 1 had other defaults for the first of these, and no setting at all for the second.
_CHANGED_SINCE_1 = {
    **{"window": 126, "pretrain_steps": 1200, "epochs": 6, "exploration": 0.5},
    **{"head_lr": 3e-3, "input_lr": 3e-4, "token_dropout": 0.1},
}
_ADDED_SINCE_1 = {
    **{"recipe": 1, "cut": "even", "lower_case": False, "precision": "full", "middle_depth": 2 / 3},
    **{"sharpness": 12, "voters": 0, "hydra": "nearest", "most_heads": 0, "synonyms": False},
    **{"shortlist": 0, "later_input_share": 1, "calibrate": False},
    **{"lens": False, "lens_lr": 2e-3, "later_head_share": 1},
}
# The default profile's SPONGE stores these only when they are not at their defaults.
_OPTIONAL = (
    *("most_tokens", "features", "adapter_type", "train_embeddings", "biases", "start"),
    *("backbone_lr", "patience", "proximal", "options"),
)

_PUBLISHED = {
    **{"backbone": "FacebookAI/xlm-roberta-base", "adapters": 6, "projections": 3, "prototypes": 5},
    **{"features": "top", "sharpness": 1, "biases": False, "voters": 0, "hydra": "nearest"},
    **{"most_heads": 0, "start": "random", "pretrain_steps": 0, "train_embeddings": True},
    **{"lens": False, "calibrate": False, "replay_notes": 0, "shortlist": 0, "token_dropout": 0},
    **{"later_head_share": 1, "later_input_share": 1, "synonyms": False, "titles_per_language": 1},
}
_INFERRED = {
    **{"precision": "full", "lower_case": False, "cut": "even", "window": 510, "most_tokens": 510},
    **{"adapter_layers": 0, "epochs": 20, "exploration": 0.5, "patience": 3},
    **{"head_lr": 1e-4, "bias_lr": 1e-4, "input_lr": 1e-4, "backbone_lr": 2e-5},
}
_PROFILES: dict[str, dict[str, object]] = {"paper": _PUBLISHED | _INFERRED}


class ModelSettings(BaseModel):
    """A profile and a method, with any overrides."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    profile: Literal["default", "paper"] = "default"
    method: str = "sponge"
    options: dict[str, Annotated[float, Field(allow_inf_nan=False)]] = {}
    """For a method from another package."""
    recipe: int = Field(2, ge=1, le=2)

    backbone: str = Field(DEFAULT_BACKBONE, min_length=1)
    precision: Literal["reduced", "full"] = "reduced"
    lower_case: bool = True
    cut: Literal["phrases", "even"] = "phrases"
    window: int = Field(20, ge=4)
    most_tokens: int = Field(0, ge=0)
    features: Literal["whitened", "top"] = "whitened"
    middle_depth: Share = 0.33
    adapters: int = Field(2, ge=0, le=64)
    """With none, the backbone itself is trained."""
    projections: int = Field(2, ge=0, le=64)
    prototypes: int = Field(2, ge=1, le=64)
    train_embeddings: bool = False
    adapter_type: Literal["bottleneck", "lora", "prefix", "prompt"] = "bottleneck"
    adapter_layers: int = Field(1, ge=0)
    adapter_reduction: int = Field(16, ge=1)
    dimensions: int = Field(256, ge=2)
    sharpness: Rate = 9
    biases: bool = True
    lens: bool = True
    voters: int = Field(8, ge=0)
    hydra: Literal["merged", "nearest"] = "merged"
    most_heads: int = Field(12, ge=0)

    start: Literal["titles", "random"] = "titles"
    synonyms: bool = True
    titles_per_language: int = Field(40, ge=1)
    pretrain_steps: int = Field(300, ge=0)

    epochs: int = Field(5, ge=1)
    patience: int = Field(0, ge=0)
    batch_size: int = Field(8, ge=1)
    head_lr: Rate = 5e-3
    bias_lr: Rate = 9e-3
    lens_lr: Rate = 2e-3
    input_lr: Rate = 1e-3
    backbone_lr: Rate = 5e-5
    later_head_share: Share = 0.6
    later_input_share: Share = 0.1
    warmup_steps: int = Field(10, ge=0)
    token_dropout: float = Field(0.05, ge=0, lt=1)
    shortlist: int = Field(60, ge=0)
    exploration: Share = 0.2
    replay_notes: int = Field(4, ge=0)
    replay_weight: float = Field(0.3, ge=0, allow_inf_nan=False)
    proximal: float = Field(0, ge=0, allow_inf_nan=False)
    calibrate: bool = True

    @property
    def trains_backbone(self) -> bool:
        return not self.adapters

    @property
    def subnetworks(self) -> int:
        """Of the input."""
        return (self.adapters or 1) * (self.projections or 1)

    @classmethod
    def stored(cls, settings: Mapping[str, Any]) -> Self:
        """From a checkpoint, a job or a model's folder. Recipe 1 did not give its number."""
        get_method(str(settings.get("method", "sponge")))
        return cls.model_validate({"recipe": 1, **settings})

    @model_validator(mode="before")
    @classmethod
    def _with_its_defaults(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        profile = str(given.get("profile", "default"))
        method = get_method(str(given.get("method", "sponge")))
        recipe = _CHANGED_SINCE_1 | _ADDED_SINCE_1 if given.get("recipe") in (1, "1") else {}
        own = {**method.defaults.get(profile, {}), **method.fixed}
        return {**recipe, **_PROFILES.get(profile, {}), **own, **given}

    @model_validator(mode="after")
    def _fit_the_method(self) -> Self:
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
    def _as_its_recipe_stores(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """So that what was stored before a setting existed keeps its digests."""
        if (self.profile, self.method) != ("default", "sponge"):
            return dict(dump(self))
        implied = [(key, type(self).model_fields[key].default) for key in _OPTIONAL]
        implied += _ADDED_SINCE_1.items() if self.recipe == 1 else ()
        return {key: value for key, value in dump(self).items() if (key, value) not in implied}
