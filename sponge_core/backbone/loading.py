"""The frozen encoder and its tokenizer."""

import copy
import inspect
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import torch
import transformers
from safetensors import SafetensorError

from sponge_core.backbone.hardware import best_device
from sponge_core.backbone.hub import BackboneFiles, find_backbone
from sponge_core.errors import InputError
from sponge_core.model.settings import ModelSettings

_PACKABLE = ("bert", "roberta", "xlm-roberta")


@dataclass(frozen=True)
class Backbone:
    files: BackboneFiles
    model: Any
    tokenizer: Any
    device: torch.device

    @property
    def depth(self) -> int:
        return int(self.model.config.num_hidden_layers)

    @property
    def hidden(self) -> int:
        return int(self.model.config.hidden_size)

    @property
    def first_position(self) -> int:
        """RoBERTa and its kin count positions from after their padding token's id."""
        padding = getattr(self.model.embeddings, "padding_idx", None)
        return 0 if padding is None else int(padding) + 1

    @property
    def is_packable(self) -> bool:
        """Whether `packed` knows its layers. Any other runs through its own forward pass."""
        config = self.model.config
        absolute = getattr(config, "position_embedding_type", "absolute") == "absolute"
        return config.model_type in _PACKABLE and absolute

    def caches(self, settings: ModelSettings) -> bool:
        """Whether the layers below the adapters need be run only once for each note."""
        return self.is_packable and settings.adapters > 0 and settings.adapter_type == "bottleneck"

    def lowest_adapted(self, settings: ModelSettings) -> int:
        return self.depth - (settings.adapter_layers or self.depth)

    @property
    def longest_window(self) -> int:
        """Without its two special tokens."""
        return int(self.model.config.max_position_embeddings) - self.first_position - 2

    def twin(self) -> Any:
        """A model that shares these frozen weights, and to which adapters can be added."""
        return copy.deepcopy(self.model, memo={id(p): p for p in self.model.parameters()})

    def require_fit(self, settings: ModelSettings) -> None:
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


@lru_cache(maxsize=1)
def load_backbone(name: str) -> Backbone:
    """Load by hub name or folder, once for each process, on the best device."""
    files = find_backbone(name)
    transformers.logging.set_verbosity_error()
    try:
        config = transformers.AutoConfig.from_pretrained(files.folder, trust_remote_code=False)
        if (
            type(config) not in transformers.MODEL_FOR_MASKED_LM_MAPPING
            or config.is_encoder_decoder
        ):
            raise InputError(
                f"The backbone {name} is a {config.model_type} model. Choose an encoder like BERT."
            )
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            files.folder, trust_remote_code=False
        )
        kind = transformers.MODEL_MAPPING[type(config)]
        options = {"add_pooling_layer": False} if _has_pooler(kind) else {}
        model = kind.from_pretrained(
            files.folder, use_safetensors=True, dtype=torch.float32, **options
        )
        _require_bert_like(name, model, tokenizer)
    except InputError:
        raise
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise InputError(
            f"The backbone in {files.folder} is damaged ({type(error).__name__}). "
            "Delete it, and download or copy it again."
        ) from error
    device = best_device()
    return Backbone(files, model.eval().requires_grad_(False).to(device), tokenizer, device)


def _has_pooler(kind: Any) -> bool:
    return "add_pooling_layer" in inspect.signature(kind).parameters


def _require_bert_like(name: str, model: Any, tokenizer: Any) -> None:
    tokens = (tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.unk_token_id)
    if None in tokens or not hasattr(model, "embeddings"):
        raise InputError(f"The backbone {name} is not built like BERT. Choose an encoder that is.")
