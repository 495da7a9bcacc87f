"""Everything that shapes a model and its training. `docs/model.md` explains each setting."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

DEFAULT_BACKBONE = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

Rate = Annotated[float, Field(gt=0, allow_inf_nan=False)]

FINE_TUNING_ONLY = frozenset({"epochs", "replay_notes", "replay_weight"})
"""Settings that leave the genesis as it is."""


class ModelSettings(BaseModel):
    """The default profile, with any overrides."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    profile: Literal["default"] = "default"
    method: Literal["sponge"] = "sponge"

    backbone: str = Field(DEFAULT_BACKBONE, min_length=1)
    window: int = Field(126, ge=4)
    adapters: int = Field(2, ge=1, le=16)
    projections: int = Field(2, ge=1, le=16)
    prototypes: int = Field(2, ge=1, le=16)
    adapter_layers: int = Field(1, ge=1)
    adapter_reduction: int = Field(16, ge=1)
    dimensions: int = Field(256, ge=2)

    titles_per_language: int = Field(40, ge=1)
    pretrain_steps: int = Field(1200, ge=0)

    epochs: int = Field(6, ge=1)
    batch_size: int = Field(8, ge=1)
    head_lr: Rate = 3e-3
    bias_lr: Rate = 9e-3
    input_lr: Rate = 3e-4
    warmup_steps: int = Field(10, ge=0)
    token_dropout: float = Field(0.1, ge=0, lt=1)
    exploration: float = Field(0.5, ge=0, le=1)
    replay_notes: int = Field(4, ge=0)
    replay_weight: float = Field(0.3, ge=0, allow_inf_nan=False)
