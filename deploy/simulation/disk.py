"""Whether a study will fit on the disk."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from clinic_node.node import Readiness
from coordinator import planner
from deploy.submission import Draft
from protocol.errors import RefusedError
from sponge_core.files import user_cache

# Measured on Spanish, English, Italian and Russian clinical text with the default tokenizer.
_TOKENS_PER_CHARACTER = 0.3
_STORES_AND_LOGS = 20_000_000


def require_space(draft: Draft, nodes: Sequence[Readiness], run: Path, built: int) -> None:
    """Refuse now, rather than hours later. `built` checkpoints are in the run folder already."""
    recipe, study = draft.recipe, draft.submission.study
    settings = recipe.settings
    per_character = _TOKENS_PER_CHARACTER * 2 * (recipe.backbone.hidden + settings.dimensions)
    encodings = sum(max(0, n.characters * per_character - n.encoded_bytes) for n in nodes)
    rows = 2 * settings.prototypes * len(recipe.labels) + settings.projections * settings.dimensions
    # The registry and every node each keep a copy of each checkpoint's new files.
    copies = (len(planner.sequences(study)) - built) * (len(nodes) + 1)
    needs = [(run, encodings + copies * 4 * rows * settings.dimensions + _STORES_AND_LOGS)]
    if not built and not any(user_cache().glob("titles/*")):
        needs.append((user_cache(), per_character * sum(map(len, recipe.titles.distinct()))))

    on_disk: dict[int, float] = {}
    for folder, size in needs:
        there = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        needed = on_disk[there.stat().st_dev] = on_disk.get(there.stat().st_dev, 0) + size
        if needed > (free := shutil.disk_usage(there).free):
            raise RefusedError(
                f"The disk is too full: {folder} needs about {needed / 1e6:,.0f} MB, and "
                f"{free / 1e6:,.0f} MB are free. Free some space, or name a folder on another disk."
            )
