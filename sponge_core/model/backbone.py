"""The frozen encoder and its tokenizer."""

import copy
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import torch
import transformers
from safetensors import SafetensorError

from sponge_core.errors import InputError
from sponge_core.model.hardware import best_device
from sponge_core.model.hub import BackboneFiles, find_backbone
from sponge_core.settings import ModelSettings

ARCHITECTURES = ("bert", "roberta", "xlm-roberta")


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
        config = self.model.config
        return 0 if config.model_type == "bert" else int(config.pad_token_id) + 1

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
        if config.model_type not in ARCHITECTURES:
            raise InputError(
                f"The backbone {name} is a {config.model_type} model. Choose one of these kinds: "
                f"{', '.join(ARCHITECTURES)}."
            )
        if getattr(config, "position_embedding_type", "absolute") != "absolute":
            raise InputError(f"The backbone {name} has relative positions. Choose one without.")
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            files.folder, trust_remote_code=False
        )
        model = transformers.AutoModel.from_pretrained(
            files.folder, use_safetensors=True, add_pooling_layer=False, dtype=torch.float32
        )
    except InputError:
        raise
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise InputError(
            f"The backbone in {files.folder} is damaged ({type(error).__name__}). "
            "Delete it, and download or copy it again."
        ) from error
    device = best_device()
    return Backbone(files, model.eval().requires_grad_(False).to(device), tokenizer, device)
