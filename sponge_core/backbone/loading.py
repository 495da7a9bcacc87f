"""Loading the pretrained backbone and its tokenizer, once for each process."""

import inspect
import threading
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import torch
import transformers

from sponge_core.backbone.hardware import best_device
from sponge_core.backbone.hub import BackboneFiles, find_backbone
from sponge_core.backbone.pin import Pin
from sponge_core.errors import InputError
from sponge_core.setting_groups import AllSettings

MODULE_CREATION_LOCK = threading.RLock()
"""Hold this to create a module: `from_pretrained` leaves every thread's new parameters empty."""


@dataclass(frozen=True)
class Backbone:
    """A frozen `transformers` encoder with its tokenizer, shared by all models of a process."""

    files: BackboneFiles
    model: Any
    tokenizer: Any
    device: torch.device

    @property
    def depth(self) -> int:
        """The number of transformer layers."""
        return int(self.model.config.num_hidden_layers)

    @property
    def hidden(self) -> int:
        """The width of each layer's output."""
        return int(self.model.config.hidden_size)

    @property
    def first_position(self) -> int:
        """The first token's position id, which for RoBERTa comes after its padding token's id."""
        padding = getattr(self.model.embeddings, "padding_idx", None)
        return 0 if padding is None else int(padding) + 1

    @property
    def longest_window(self) -> int:
        """The most tokens that fit in a window, not counting its two special tokens."""
        return int(self.model.config.max_position_embeddings) - self.first_position - 2

    @property
    def is_packable(self) -> bool:
        """Whether `FrozenLayers` knows this architecture's layers, and can run them packed."""
        config = self.model.config
        absolute = getattr(config, "position_embedding_type", "absolute") == "absolute"
        return config.model_type in ("bert", "roberta", "xlm-roberta") and absolute

    def lowest_adapted_layer(self, settings: AllSettings) -> int:
        """Return the index of the lowest layer that has adapters."""
        return self.depth - (settings.adapter_layers or self.depth)

    def can_cache(self, settings: AllSettings) -> bool:
        """Return whether the layers below the adapters need be run only once for each note."""
        # A bottleneck (Pfeiffer) adapter changes nothing below itself.
        return self.is_packable and settings.adapters > 0 and settings.adapter_type == "bottleneck"

    def require_fit(self, settings: AllSettings) -> None:
        """Refuse settings that ask for more than this backbone has."""
        limits = {
            "adapter_layers": self.depth,
            "window": self.longest_window,
            "dimensions": 3 * self.hidden,
        }
        for key, limit in limits.items():
            if getattr(settings, key) > limit:
                raise InputError(
                    f"model.{key} is {getattr(settings, key)}, but the backbone "
                    f"{settings.backbone} allows at most {limit}. Lower it."
                )


def load_backbone(name: str, revision: str | None = None) -> Backbone:
    """Load a backbone by hub name or folder, on the best device. The last one loaded is reused."""
    with MODULE_CREATION_LOCK:
        return _load(name, revision)


def load_pinned_backbone(name: str, pin: Pin, owner: str) -> Backbone:
    """Load the backbone `name`, and refuse it unless it is the one that `owner` was trained on."""
    try:
        backbone = load_backbone(name, pin.revision)
    except InputError:
        # The pin can name the file that is at fault.
        pin.require_match(find_backbone(name, pin.revision).pin, name, owner)
        raise
    pin.require_match(backbone.files.pin, name, owner)
    return backbone


@lru_cache(maxsize=1)
def _load(name: str, revision: str | None) -> Backbone:
    files = find_backbone(name, revision)
    folder = files.folder
    transformers.logging.set_verbosity_error()
    try:
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        is_masked_lm = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING
        if not is_masked_lm or config.is_encoder_decoder:
            raise InputError(
                f"The backbone {name} is a {config.model_type} model. Choose an encoder like BERT."
            )
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        kind = transformers.MODEL_MAPPING[type(config)]
        has_pooler = "add_pooling_layer" in inspect.signature(kind).parameters
        options = {"add_pooling_layer": False} if has_pooler else {}
        model = kind.from_pretrained(folder, use_safetensors=True, dtype=torch.float32, **options)
    except InputError:
        raise
    except Exception as error:  # The libraries raise many kinds, and `tokenizers` a bare one.
        raise InputError(
            f"The backbone in {folder} is damaged or incomplete ({type(error).__name__}). "
            "Delete it, and download or copy it again."
        ) from error
    special_tokens = [tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.unk_token_id]
    if None in special_tokens or not hasattr(model, "embeddings"):
        raise InputError(f"The backbone {name} is not built like BERT. Choose an encoder that is.")
    # Without its configuration, a tokenizer takes another family's special tokens as new words.
    if max(special_tokens) >= config.vocab_size or tokenizer("")["input_ids"] != special_tokens[:2]:
        raise InputError(
            f"The tokenizer of the backbone {name} does not fit its special tokens. Copy the "
            "backbone again, with tokenizer_config.json and special_tokens_map.json."
        )
    device = best_device()
    return Backbone(files, model.eval().requires_grad_(False).to(device), tokenizer, device)


load_backbone.cache_clear = _load.cache_clear  # type: ignore[attr-defined]
