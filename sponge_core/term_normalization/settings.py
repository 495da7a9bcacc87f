"""What shapes a term model. `docs/terms.md` explains each setting."""

from typing import Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from sponge_core.errors import InputError
from sponge_core.model.settings import DEFAULT_BACKBONE

Mode = Literal["zero-shot", "fine-tune", "pre-train", "both"]
MODES: tuple[Mode, ...] = get_args(Mode)


class TermSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    mode: Mode = "both"
    form: Literal["quick", "paper"] = "quick"
    backbone: str = Field(DEFAULT_BACKBONE, min_length=1)
    pooling: Literal["mean", "first"] = "mean"
    epochs: int | None = Field(None, ge=1)
    precision: float = Field(0.9, ge=0, le=1)
    """The share of its answers that must be right on dev."""
    seed: int = Field(0, ge=0, lt=2**63)

    @classmethod
    def of(cls, **given: Any) -> Self:
        """One that is None takes its default. SapBERT was trained on its first token."""
        given = {key: value for key, value in given.items() if value is not None}
        if "sapbert" in str(given.get("backbone")).lower():
            given.setdefault("pooling", "first")
        try:
            settings = cls(**given)
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(
                f"--{fault['loc'][0]} is '{fault['input']}'. {fault['msg']}."
            ) from None
        if settings.epochs and settings.form != "paper":
            raise InputError("--epochs is for --form paper. Leave it out.")
        return settings

    @property
    def uses_examples(self) -> bool:
        return self.mode in ("fine-tune", "both")
