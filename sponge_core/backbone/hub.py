"""Finding a backbone's files, on disk or at the model hub, and naming them by their content."""

import hashlib
import logging
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sponge_core.errors import InputError

_WEIGHTS = "model*.safetensors"
_TOKENIZER = ("tokenizer.json", "vocab.*", "merges.txt", "*.model")
_CONFIGURATION = (
    "config.json",
    "model.safetensors.index.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    *_TOKENIZER,
)


class BackboneFiles(NamedTuple):
    """A backbone's folder, with the SHA-256 of its weights (`digest`) and of all its files."""

    folder: Path
    digest: str
    fingerprint: str


def find_backbone(name: str) -> BackboneFiles:
    """Find the folder `name`, or the hub's model of that name, which is downloaded if need be."""
    folder = Path(name).expanduser()
    if not folder.is_dir():
        if folder.is_absolute() or name.startswith("."):
            raise InputError(f"The backbone folder {name} does not exist. Check the path.")
        folder = _from_hub(name)
    if not _is_complete(folder):
        raise InputError(
            f"The backbone {name} needs config.json, a tokenizer and model.safetensors. Pickled "
            "weights are never loaded: save the model again with `save_pretrained`."
        )
    content, digests = hashlib.sha256(), []
    for patterns in ([_WEIGHTS], _CONFIGURATION):
        for path in sorted({path for pattern in patterns for path in folder.glob(pattern)}):
            with path.open("rb") as stream:
                hashlib.file_digest(stream, lambda: content)
        digests.append(content.hexdigest())
    return BackboneFiles(folder, *digests)


def _is_complete(folder: Path) -> bool:
    needs = (("config.json",), (_WEIGHTS,), _TOKENIZER)
    return all(any(any(folder.glob(pattern)) for pattern in need) for need in needs)


def _from_hub(name: str) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import HFValidationError, RepositoryNotFoundError

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    with suppress(OSError, HFValidationError):
        folder = Path(snapshot_download(name, local_files_only=True))
        # A download that broke off leaves some of the files; the tokenizer may need any of them.
        if _is_complete(folder) and not any(folder.parents[1].glob("blobs/*.incomplete")):
            return folder
    try:
        return Path(snapshot_download(name, allow_patterns=[_WEIGHTS, *_CONFIGURATION]))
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
