"""Estimates the disk space that a simulation needs, and refuses one that will not fit."""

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


def space_needed(simulation: PreparedSimulation) -> list[tuple[Path, float]]:
    """Return the bytes that are still to be written, in the run folder and in the user's cache."""
    begun = simulation.submitted_arms()
    complete = {name for name, history in begun.items() if history.complete}
    arms = [arm for arm in simulation.arms if arm.name not in complete]
    if not arms:
        return []
    builders = [arm.builder for arm in arms]
    width = builders[0].backbone.hidden + max(builder.settings.dimensions for builder in builders)
    size: float = _STORES_AND_LOGS + sum(_checkpoint_bytes(a, begun.get(a.name)) for a in arms)
    if any(builder.backbone.can_cache(builder.settings) for builder in builders):
        size += sum(notes.bytes_to_encode(width) for notes in simulation.readiness.values())
    needs = [(simulation.run.path, size)]
    if not begun and (characters := title_characters_to_encode(arms[0])):
        needs.append((user_cache(), encoded_size(characters, width)))
    return needs


def title_characters_to_encode(arm: PreparedStudy) -> int:
    """Return the length of the arm's public titles, or 0 if the user's cache has titles already."""
    return 0 if any(user_cache().glob("titles/*")) else sum(map(len, arm.builder.titles.distinct()))


def require_space(simulation: PreparedSimulation) -> None:
    """Raise `RefusedError` if the simulation would fill a disk, now rather than hours later."""
    needed_by_device: dict[int, float] = {}
    for folder, size in space_needed(simulation):
        existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        device = existing.stat().st_dev
        needed = needed_by_device[device] = needed_by_device.get(device, 0) + size
        if needed > (free := shutil.disk_usage(existing).free):
            count = sum(len(Plan.of(arm.submission).sequences) for arm in simulation.arms)
            raise RefusedError(
                f"The disk is too full: {folder} needs about {needed / 1e6:,.0f} MB for the "
                f"study's {count:,} checkpoints and its encoded texts, and {free / 1e6:,.0f} MB "
                "are free. Free some space, name a folder on another disk, or try fewer orders, "
                "methods or seeds, or a lower max_cache_gb."
            )


def _checkpoint_bytes(arm: PreparedStudy, history: History | None) -> int:
    """Return the bytes of the arm's checkpoints that do not exist yet, in all their copies.

    The registry and each node keep a file once, and MLflow once for each checkpoint that has it.
    """
    plan = history.plan if history else Plan.of(arm.submission)
    model = arm.builder.untrained()
    inputs_bytes = 4 * sum(tensor.numel() for tensor in model.inputs.tensors().values())
    head_bytes = 4 * sum(tensor.numel() for tensor in model.blank_head().parameters())
    most_heads = model.settings.most_heads or len(plan.clinics)
    new = [sequence for sequence in plan.sequences if not (history and sequence in history.stored)]
    heads = {sequence: 1 + min(len(contributors(sequence)), most_heads) for sequence in new}
    pulls = {(task.clinic, task.parent) for task in plan.tasks() if task.parent in heads}
    heads_pulled = Counter[str]()
    for clinic, sequence in pulls:
        heads_pulled[clinic] += heads[sequence]
    heads_at_nodes = sum(min(count, len(new)) for count in heads_pulled.values())
    head_copies = heads_at_nodes + sum(heads.values()) + 2 * len(new)
    return head_bytes * head_copies + inputs_bytes * (len(pulls) + 2 * len(new))
