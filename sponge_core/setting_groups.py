"""Every model setting, by group, with its default and meaning. `ModelSettings` joins the groups."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

DEFAULT_BACKBONE = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Share = Annotated[float, Field(ge=0, le=1)]


class SettingsGroup(BaseModel):
    """A frozen group of settings. Each field's docstring is its description in the manual."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)


class MainSettings(SettingsGroup):
    """The few settings that most studies choose. A study file gives them outside any group."""

    profile: Literal["default", "paper"] = "default"
    """Whether the defaults are sized for a CPU, or follow the paper's sizes and equations."""
    method: str = "sponge"
    """What is trained: `sponge`, `s-proto`, `fine-tuning`, `adapter` or an installed method."""
    options: dict[str, Annotated[float, Field(allow_inf_nan=False)]] = Field({})
    """The numbers that a method from another package takes."""
    recipe: int = Field(2, ge=1, le=2)
    """The version of the defaults, which a study keeps when it is resumed."""
    backbone: str = Field(DEFAULT_BACKBONE, min_length=1)
    """The pretrained encoder, as a name at the model hub or as a folder."""
    epochs: int = Field(5, ge=1)
    """How many times a clinic trains on each of its notes."""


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


class SubnetworkSettings(SettingsGroup):
    """How many subnetworks compete for a note, and how large they are."""

    adapters: int = Field(2, ge=0, le=64)
    """The number of competing adapters (T), or 0 to train the backbone itself."""
    projections: int = Field(2, ge=0, le=64)
    """The number of competing projections (P), any of which can follow any adapter."""
    prototypes: int = Field(2, ge=1, le=64)
    """The number of competing prototypes (Γ) that a head has for each category."""
    train_embeddings: bool = False
    """Whether a method that trains the backbone trains its word embeddings too."""
    adapter_type: Literal["bottleneck", "lora", "prefix", "prompt"] = "bottleneck"
    """The kind of adapter, of which only `bottleneck` can use cached encodings."""
    adapter_layers: int = Field(1, ge=0)
    """How many top layers have adapters, or 0 for all; each further layer runs at every step."""
    adapter_reduction: int = Field(16, ge=1)
    """The backbone's hidden size divided by the size of an adapter's bottleneck."""
    dimensions: int = Field(256, ge=2)
    """The number of dimensions of a token vector (ψ)."""


class HeadSettings(SettingsGroup):
    """How a head scores a note, and how the clinics' heads score it together as Hydra."""

    sharpness: Positive = 9
    """How sharply a category's attention singles out the tokens that fit it best."""
    biases: bool = True
    """Whether a head learns biases and a scale; without them a logit is minus the distance."""
    lens: bool = True
    """Whether each head has a square matrix that fits token vectors to its clinic's language."""
    voters: int = Field(8, ge=0)
    """How many of a note's likeliest categories vote for its input subnetwork, or 0 for all."""
    hydra: Literal["merged", "nearest"] = "merged"
    """Whether Hydra averages the heads' logits, or takes the nearest prototype as in the paper."""
    most_heads: int = Field(12, ge=0)
    """How many clinics' heads a checkpoint keeps before it drops the oldest, or 0 for all."""


class PretrainingSettings(SettingsGroup):
    """How the genesis, a study's first model, is built from public titles of the categories."""

    start: Literal["titles", "random"] = "titles"
    """Whether a category's prototypes start at the mean of its titles, or at random."""
    synonyms: bool = True
    """Whether the ontology `icd10cm` adds its inclusion terms to the titles."""
    titles_per_language: int = Field(40, ge=1)
    """The most titles that a category takes from each ontology."""
    pretrain_steps: int = Field(300, ge=0)
    """How many steps the genesis trains on pseudo-notes, which are titles side by side."""


class TrainingSettings(SettingsGroup):
    """How a clinic trains the model on its notes."""

    patience: int = Field(0, ge=0)
    """After how many epochs with no rise in dev macro AP to stop and keep the best; 0 is never."""
    batch_size: int = Field(8, ge=1)
    """The number of notes in a training step."""
    head_lr: Positive = 5e-3
    """The learning rate of a head's attention vectors and prototypes."""
    bias_lr: Positive = 9e-3
    """The learning rate of a head's biases and scale."""
    lens_lr: Positive = 2e-3
    """The learning rate of a head's lens."""
    input_lr: Positive = 1e-3
    """The learning rate of the adapters and projections."""
    backbone_lr: Positive = 5e-5
    """The learning rate of the backbone, for a method that trains it."""
    later_head_share: Share = 0.6
    """The share of `head_lr` that clinics after the first use."""
    later_input_share: Share = 0.1
    """The share of `input_lr` and `backbone_lr` that clinics after the first use."""
    warmup_steps: int = Field(10, ge=0)
    """Over how many steps the learning rates rise, before they fall evenly to 0."""
    token_dropout: float = Field(0.05, ge=0, lt=1)
    """The share of a note's tokens that each training step leaves out."""
    shortlist: int = Field(60, ge=0)
    """How many of a note's likeliest categories join its true ones in the loss, or 0 for all."""
    exploration: Share = 0.2
    """The share of the first clinic's steps in which winners are drawn from the top k."""
    replay_notes: int = Field(4, ge=0)
    """How many pseudo-notes of public titles join each batch, against forgetting."""
    replay_weight: float = Field(0.3, ge=0, allow_inf_nan=False)
    """The weight in the loss of a batch's pseudo-notes, where its real notes weigh 1."""
    proximal: float = Field(0, ge=0, allow_inf_nan=False)
    """The pull towards the parent checkpoint's weights, which FedProx sets to its `mu`."""
    calibrate: bool = True
    """Whether a head's probabilities are fitted to the clinic's dev notes after training."""


# pydantic takes the fields of the last base first, and stored settings keep that order.
class AllSettings(
    TrainingSettings,
    PretrainingSettings,
    HeadSettings,
    SubnetworkSettings,
    EncoderSettings,
    MainSettings,
):
    """The settings of every group as flat attributes, before any profile or method is applied."""
