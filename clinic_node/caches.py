"""Deletes cached encodings and geneses, which are computed again when they are needed."""

from contextlib import suppress
from pathlib import Path

from clinic_node.pilot.folder import NodeFolder
from protocol.errors import RefusedError
from protocol.files import StrPath
from sponge_core.files import user_cache


def clear_cache(folder: StrPath | None = None) -> int:
    """Delete a cache, and return the number of bytes freed. No result changes.

    If `folder` is a node's folder or a simulation's run folder, its encoded notes are deleted.
    Without it, the user's cache of geneses and encoded public titles is deleted.
    """
    if folder is None:
        files = [*user_cache().glob("titles/*.safetensors"), *user_cache().glob("genesis/*/*")]
    else:
        nodes = map(NodeFolder, (Path(folder), *Path(folder).glob("nodes/*")))
        caches = [node.state.encodings for node in nodes if node.settings_file.is_file()]
        if not caches:
            raise RefusedError(f"{folder} is no node's folder, and no simulation's. Name one.")
        files = [path for cache in caches for path in cache.glob("*.safetensors")]
    freed = 0
    for path in files:
        with suppress(FileNotFoundError):
            size = path.stat().st_size
            path.unlink()
            freed += size
    return freed
