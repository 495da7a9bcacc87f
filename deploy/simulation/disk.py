"""Whether a study will fit on the disk."""

import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from clinic_node.node import Readiness, encoded_size
from coordinator.planner import Plan
from deploy.submission import Draft
from protocol.errors import RefusedError
from sponge_core.files import user_cache

_STORES_AND_LOGS = 20_000_000


def require_space(draft: Draft, nodes: Sequence[Readiness], run: Path, built: int) -> None:
    """Refuse now, rather than hours later. `built` checkpoints are in the run folder already."""
    recipe, settings = draft.recipe, draft.recipe.settings
    width = recipe.backbone.hidden + settings.dimensions
    encodings = sum(node.bytes_to_encode(width) for node in nodes)
    rows = 2 * settings.prototypes * len(recipe.labels) + settings.projections * settings.dimensions
    plan, most = Plan.of(draft.submission), settings.most_heads or len(nodes)
    heads = {s: 1 + min(len(set(s)), most) for s in plan.sequences[built:]}
    pulled = Counter[str]()
    for task in plan.tasks():
        pulled[task.clinic] += heads.get(task.parent, 0)
    # The registry and each node keep a head once, and MLflow with every checkpoint that has it.
    copies = (
        sum(min(count, len(heads)) for count in pulled.values())
        + sum(heads.values())
        + 2 * len(heads)
    )
    needs = [(run, encodings + copies * 4 * rows * settings.dimensions + _STORES_AND_LOGS)]
    if not built and not any(user_cache().glob("titles/*")):
        needs.append((user_cache(), encoded_size(sum(map(len, recipe.titles.distinct())), width)))

    on_disk: dict[int, float] = {}
    for folder, size in needs:
        there = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        needed = on_disk[there.stat().st_dev] = on_disk.get(there.stat().st_dev, 0) + size
        if needed > (free := shutil.disk_usage(there).free):
            raise RefusedError(
                f"The disk is too full: {folder} needs about {needed / 1e6:,.0f} MB, and "
                f"{free / 1e6:,.0f} MB are free. Free some space, or name a folder on another disk."
            )
