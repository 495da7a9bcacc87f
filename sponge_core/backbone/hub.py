"""Finding a backbone's files, on disk or at the model hub, and naming them by their content."""

import hashlib
import logging
from dataclasses import dataclass
from pathlib import Path

from sponge_core.errors import InputError

_WEIGHTS = "model*.safetensors"
_TOKENIZER = ("tokenizer.json", "vocab.*", "merges.txt", "*.model")
_DESCRIPTION = (
    "config.json",
    "model.safetensors.index.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    *_TOKENIZER,
)


@dataclass(frozen=True)
class BackboneFiles:
    folder: Path
    digest: str
    """SHA-256 of the weights."""
    fingerprint: str
    """SHA-256 of the weights, the configuration and the tokenizer."""


def find_backbone(name: str) -> BackboneFiles:
    """The folder `name`, or the hub's model of that name, downloaded unless it is here already."""
    folder = Path(name).expanduser()
    if not folder.is_dir():
        if folder.is_absolute() or name.startswith("."):
            raise InputError(f"The backbone folder {name} does not exist. Check the path.")
        folder = _from_hub(name)
    if not _complete(folder):
        raise InputError(
            f"The backbone {name} needs config.json, a tokenizer and model.safetensors. Pickled "
            "weights are never loaded: save the model again with `save_pretrained`."
        )
    content = hashlib.sha256()
    _feed(content, sorted(folder.glob(_WEIGHTS)))
    digest = content.hexdigest()
    _feed(content, sorted({path for pattern in _DESCRIPTION for path in folder.glob(pattern)}))
    return BackboneFiles(folder, digest, content.hexdigest())


def _feed(content: "hashlib._Hash", paths: list[Path]) -> None:
    for path in paths:
        with path.open("rb") as stream:
            while chunk := stream.read(1 << 20):
                content.update(chunk)


def _complete(folder: Path) -> bool:
    needs = (("config.json",), (_WEIGHTS,), _TOKENIZER)
    return all(any(any(folder.glob(pattern)) for pattern in need) for need in needs)


def _from_hub(name: str) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import HFValidationError, RepositoryNotFoundError

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        folder = Path(snapshot_download(name, local_files_only=True))
        # A download that broke off leaves some of the files; the tokenizer may need any of them.
        if _complete(folder) and not any(folder.parents[1].glob("blobs/*.incomplete")):
            return folder
    except (OSError, HFValidationError):
        pass
    try:
        folder = Path(snapshot_download(name, allow_patterns=[_WEIGHTS, *_DESCRIPTION]))
    except (RepositoryNotFoundError, HFValidationError):
        raise InputError(
            f"The backbone '{name}' is neither a folder nor a model at the hub. Check its name."
        ) from None
    except OSError as error:
        if error.errno and error.strerror:
            raise
        raise InputError(
            f"The backbone '{name}' is not on this machine, and the model hub cannot be reached or "
            "does not serve it. Connect to the network once, or copy the model here and name its "
            "folder as the backbone."
        ) from None
    return folder
