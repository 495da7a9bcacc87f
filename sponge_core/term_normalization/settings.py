"""The settings of a term model."""

from pathlib import Path
from typing import Any, Literal, Self, get_args

from pydantic import BaseModel, Field, ValidationError

from sponge_core.errors import InputError
from sponge_core.model.settings import DEFAULT_BACKBONE

Mode = Literal["zero-shot", "fine-tune", "pre-train", "both"]
MODES: tuple[Mode, ...] = get_args(Mode)


class TermSettings(BaseModel, frozen=True, extra="forbid"):
    """How a term model is trained. `mode` says from what, and `form` with which architecture."""

    mode: Mode = "both"
    form: Literal["quick", "paper"] = "quick"
    backbone: str = Field(DEFAULT_BACKBONE, min_length=1)
    pooling: Literal["mean", "first"] = "mean"
    epochs: int | None = Field(None, ge=1)
    precision: float = Field(0.9, ge=0, le=1)
    """The share of answers that must be right on the dev terms, which sets the threshold."""
    seed: int = Field(0, ge=0, lt=2**63)

    @classmethod
    def of(cls, backbone: str | None, **options: Any) -> Self:
        """Validate a user's options. An option that is None takes its default."""
        if backbone and (folder := Path(backbone).expanduser()).is_dir():
            backbone = str(folder.resolve())  # So that the saved model finds it from anywhere.
        options = {k: v for k, v in {"backbone": backbone, **options}.items() if v is not None}
        if "sapbert" in str(backbone).lower():
            options.setdefault("pooling", "first")  # SapBERT was trained on its first token.
        try:
            settings = cls(**options)
        except ValidationError as error:
            fault = error.errors()[0]
            message = f"--{fault['loc'][0]} is '{fault['input']}'. {fault['msg']}."
            raise InputError(message) from None
        if settings.epochs and settings.form != "paper":
            raise InputError("--epochs is for --form paper. Leave it out.")
        return settings

    @property
    def uses_examples(self) -> bool:
        """Say whether the mode learns from labelled examples."""
        return self.mode in ("fine-tune", "both")
