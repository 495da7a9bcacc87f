"""The settings that decide how a text is encoded. This module does not import torch."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

Share = Annotated[float, Field(ge=0, le=1)]


class SettingsGroup(BaseModel):
    """A frozen group of settings. Each field's docstring is its description in the manual."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)


class EncoderSettings(SettingsGroup):
    """How the frozen backbone turns a note into token features."""

    precision: Literal["reduced", "full"] = "reduced"
    """Whether frozen layers run in 8 bits on an x86 CPU and 16 on CUDA (`reduced`), or in 32."""
    lower_case: bool = True
    """Whether a text is put in lower case before it is tokenized."""
    cut: Literal["phrases", "even"] = "phrases"
    """Whether a note is cut into windows at its punctuation, or into windows of even length."""
    window: int = Field(20, ge=4)
    """The most tokens in a window, which is a piece of a note that the backbone reads alone."""
    most_tokens: int = Field(0, ge=0)
    """How many tokens are read from the start of a note, or 0 for all."""
    features: Literal["whitened", "top"] = "whitened"
    """Whether token vectors are unit vectors from three whitened layers, or the top layer as is."""
    middle_depth: Share = 0.33
    """How far up the backbone the second of the three whitened layers lies."""
