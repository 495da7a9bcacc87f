"""Whether a study will fit on the disk."""

import shutil
from collections import Counter
from pathlib import Path

from clinic_node.jobs.node import encoded_size
from coordinator.planning.history import History
from coordinator.planning.planner import Plan
from deploy.simulation.preparation import PreparedSimulation
from deploy.study.submission import PreparedStudy
from protocol.errors import RefusedError
from protocol.study.sequences import contributors
from sponge_core.files import user_cache

_STORES_AND_LOGS = 20_000_000


def space_needed(rehearsal: PreparedSimulation) -> list[tuple[Path, float]]:
    """In the run's folder and in the user's cache, for what is not there yet."""
    begun, needs = rehearsal.begun(), []
    arms = [(draft, begun.get(draft.submission.study.name)) for draft in rehearsal.drafts]
    if not (left := [(draft, past) for draft, past in arms if not (past and past.complete)]):
        return []
    recipes = [draft.builder for draft, _ in left]
    width = recipes[0].backbone.hidden + max(one.settings.dimensions for one in recipes)
    caching = any(one.backbone.caches(one.settings) for one in recipes)
    encodings = sum(node.bytes_to_encode(width * caching) for node in rehearsal.readiness.values())
    checkpoints = sum(_checkpoint_bytes(draft, past) for draft, past in left)
    needs.append((rehearsal.run.path, encodings + checkpoints + _STORES_AND_LOGS))
    if not begun and not any(user_cache().glob("titles/*")):
        titles = sum(map(len, recipes[0].titles.distinct()))
        needs.append((user_cache(), encoded_size(titles, width)))
    return needs


def require_space(rehearsal: PreparedSimulation) -> None:
    """Refuse now, rather than hours later."""
    on_disk: dict[int, float] = {}
    for folder, size in space_needed(rehearsal):
        there = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        needed = on_disk[there.stat().st_dev] = on_disk.get(there.stat().st_dev, 0) + size
        if needed > (free := shutil.disk_usage(there).free):
            count = sum(len(Plan.of(draft.submission).sequences) for draft in rehearsal.drafts)
            raise RefusedError(
                f"The disk is too full: {folder} needs about {needed / 1e6:,.0f} MB for the "
                f"study's {count:,} checkpoints and its encoded texts, and {free / 1e6:,.0f} MB "
                "are free. Free some space, name a folder on another disk, or try fewer orders, "
                "methods or seeds, or a lower max_cache_gb."
            )


def _checkpoint_bytes(draft: PreparedStudy, past: History | None) -> int:
    """The registry and each node keep a file once, and MLflow with each checkpoint that has it."""
    plan, model = past.plan if past else Plan.of(draft.submission), draft.builder.untrained()
    inputs = 4 * sum(tensor.numel() for tensor in model.inputs.tensors().values())
    head = 4 * sum(tensor.numel() for tensor in model.blank_head().parameters())
    most = model.settings.most_heads or len(plan.clinics)
    new = (s for s in plan.sequences if not (past and s in past.made))
    heads = {s: 1 + min(len(contributors(s)), most) for s in new}
    met = {(t.clinic, t.parent) for t in plan.tasks() if t.parent in heads}
    pulled = Counter[str]()
    for clinic, sequence in met:
        pulled[clinic] += heads[sequence]
    at_nodes = sum(min(count, len(heads)) for count in pulled.values())
    return head * (at_nodes + sum(heads.values()) + 2 * len(heads)) + inputs * (
        len(met) + 2 * len(heads)
    )
