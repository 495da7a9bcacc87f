"""Finding a backbone's files, on disk or at the model hub, and naming them by their content."""

import hashlib
import logging
import re
import sys
from contextlib import redirect_stderr, suppress
from pathlib import Path
from typing import NamedTuple

from sponge_core.backbone.pin import FAST_TOKENIZER, VOCABULARIES, Pin, text_digests
from sponge_core.errors import InputError
from sponge_core.terminal import unescaped

_WEIGHTS = "model*.safetensors"
_TOKENIZER = (FAST_TOKENIZER, *VOCABULARIES)
_CONFIGURATION = (
    "config.json",
    "model.safetensors.index.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    *_TOKENIZER,
)
_HUB_SNAPSHOT = re.compile(r"/snapshots/([0-9a-f]{40})$")


class BackboneFiles(NamedTuple):
    """A backbone's folder, its pin, and one SHA-256 over all its files, by which caches know it."""

    folder: Path
    pin: Pin
    fingerprint: str


def find_backbone(name: str, revision: str | None = None) -> BackboneFiles:
    """Find the folder `name`, or the hub's model of that name, which is downloaded if need be.

    The hub's `revision` is preferred. If it cannot be had, the newest one may still match a pin.
    """
    folder = Path(name).expanduser()
    if not folder.is_dir():
        if folder.is_absolute() or name.startswith("."):
            raise InputError(f"The backbone folder {name} does not exist. Check the path.")
        folder = _from_hub(name, revision)
    if not _is_complete(folder):
        raise InputError(
            f"The backbone {name} needs config.json, a tokenizer and model.safetensors. Pickled "
            "weights are never loaded: save the model again with `save_pretrained`."
        )
    weights = sorted(folder.glob(_WEIGHTS))
    others = sorted({path for pattern in _CONFIGURATION for path in folder.glob(pattern)})
    content, digests = hashlib.sha256(), []
    for paths in (weights, others):
        for path in paths:
            with path.open("rb") as stream:
                hashlib.file_digest(stream, lambda: content)
        digests.append(content.hexdigest())
    snapshot = _HUB_SNAPSHOT.search(folder.as_posix())
    pin = Pin(digests[0], text_digests(others), snapshot[1] if snapshot else None)
    return BackboneFiles(folder, pin, digests[1])


def _is_complete(folder: Path) -> bool:
    needs = (("config.json",), (_WEIGHTS,), _TOKENIZER)
    return all(any(any(folder.glob(pattern)) for pattern in need) for need in needs)


def _from_hub(name: str, revision: str | None) -> Path:
    if revision:
        with suppress(InputError):
            return _snapshot(name, revision)
    return _snapshot(name, None)


def _snapshot(name: str, revision: str | None) -> Path:
    """Return the folder of one revision in the hub's cache, which is filled if need be."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import HFValidationError, RepositoryNotFoundError

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    with suppress(OSError, HFValidationError):
        folder = Path(snapshot_download(name, revision=revision, local_files_only=True))
        # A download that broke off leaves some of the files; the tokenizer may need any of them.
        if _is_complete(folder) and not any(folder.parents[1].glob("blobs/*.incomplete")):
            return folder
    try:
        patterns = [_WEIGHTS, *_CONFIGURATION]
        with redirect_stderr(unescaped(sys.stderr)):  # The hub draws its own progress bars.
            return Path(snapshot_download(name, revision=revision, allow_patterns=patterns))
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
