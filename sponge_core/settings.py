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

DEFAULT_BACKBONE = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

Rate = Annotated[float, Field(gt=0, allow_inf_nan=False)]

Share = Annotated[float, Field(ge=0, le=1)]

FINE_TUNING_ONLY = frozenset(
    {"epochs", "replay_notes", "replay_weight", "head_lr", "bias_lr", "input_lr"}
    | {"lens_lr", "later_head_share", "later_input_share", "hydra", "most_heads"}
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


class ModelSettings(BaseModel):
    """The default profile, with any overrides."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    profile: Literal["default"] = "default"
    method: Literal["sponge"] = "sponge"
    recipe: int = Field(2, ge=1, le=2)

    backbone: str = Field(DEFAULT_BACKBONE, min_length=1)
    precision: Literal["reduced", "full"] = "reduced"
    lower_case: bool = True
    cut: Literal["phrases", "even"] = "phrases"
    window: int = Field(20, ge=4)
    middle_depth: Share = 0.33
    adapters: int = Field(2, ge=1, le=16)
    projections: int = Field(2, ge=1, le=16)
    prototypes: int = Field(2, ge=1, le=16)
    adapter_layers: int = Field(1, ge=1)
    adapter_reduction: int = Field(16, ge=1)
    dimensions: int = Field(256, ge=2)
    sharpness: Rate = 9
    lens: bool = True
    voters: int = Field(8, ge=0)
    hydra: Literal["merged", "nearest"] = "merged"
    most_heads: int = Field(12, ge=0)

    synonyms: bool = True
    titles_per_language: int = Field(40, ge=1)
    pretrain_steps: int = Field(300, ge=0)

    epochs: int = Field(5, ge=1)
    batch_size: int = Field(8, ge=1)
    head_lr: Rate = 5e-3
    bias_lr: Rate = 9e-3
    lens_lr: Rate = 2e-3
    input_lr: Rate = 1e-3
    later_head_share: Share = 0.6
    later_input_share: Share = 0.1
    warmup_steps: int = Field(10, ge=0)
    token_dropout: float = Field(0.05, ge=0, lt=1)
    shortlist: int = Field(60, ge=0)
    exploration: Share = 0.2
    replay_notes: int = Field(4, ge=0)
    replay_weight: float = Field(0.3, ge=0, allow_inf_nan=False)
    calibrate: bool = True

    @classmethod
    def stored(cls, settings: Mapping[str, Any]) -> Self:
        """From a checkpoint, a job or a model's folder. Recipe 1 did not give its number."""
        return cls.model_validate({"recipe": 1, **settings})

    @model_validator(mode="before")
    @classmethod
    def _with_its_recipe(cls, given: Any) -> Any:
        is_first = isinstance(given, dict) and given.get("recipe") in (1, "1")
        return {**_CHANGED_SINCE_1, **_ADDED_SINCE_1, **given} if is_first else given

    @model_serializer(mode="wrap")
    def _as_its_recipe_stores(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """So that what recipe 1 stored keeps its digests."""
        implied = _ADDED_SINCE_1.items() if self.recipe == 1 else ()
        return {key: value for key, value in dump(self).items() if (key, value) not in implied}
