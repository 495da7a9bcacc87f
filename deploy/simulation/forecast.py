"""`simulate --dry-run`: the jobs that a study has left, and about what they will take."""

import secrets
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from clinic_node.jobs.node import TOKENS_PER_CHARACTER, Readiness
from coordinator.planning.planner import Plan, Task
from coordinator.run_folder import RunFolder
from deploy.simulation.preparation import PreparedSimulation
from protocol.study.sequences import contributors, sequence_name
from sponge_core.files import user_cache
from sponge_core.split_names import Split

if TYPE_CHECKING:
    from sponge_core.training.genesis import GenesisBuilder
    from sponge_core.training.machine_speed import Cost, MachineSpeed

_SECONDS_A_JOB = 1.5
"""To move, load and check a checkpoint, and to work out the metrics."""
_PSEUDO_NOTE = (1, 500)


@dataclass(frozen=True)
class PlannedJob:
    study: str
    kind: str
    clinic: str
    checkpoint: str
    """The sequence that it trains on or evaluates."""
    seconds: float


@dataclass(frozen=True)
class Forecast:
    jobs: list[PlannedJob]
    seconds: float
    """For one job at a time, with the geneses and the first encoding of the notes."""
    bytes: int


def dry_run(
    study: str | PathLike[str],
    out: str | PathLike[str] | None = None,
    *,
    seed: int | None = None,
    threads: int | None = None,
) -> Forecast:
    """It checks all that `simulate` does, and writes nothing. `out` may hold an unfinished run."""
    run = RunFolder(Path(tempfile.gettempdir(), secrets.token_hex(8)) if out is None else Path(out))
    rehearsal = PreparedSimulation.checked(Path(study), run, seed, threads)

    from deploy.simulation.disk import require_space, space_needed
    from sponge_core.backbone.hardware import using_threads
    from sponge_core.training.machine_speed import MachineSpeed

    if out is not None:
        require_space(rehearsal)
    rehearsal.warn()
    begun, jobs, paces, before = rehearsal.begun(), list[PlannedJob](), {}, 0.0
    for draft in rehearsal.drafts:
        name, recipe = draft.submission.study.name, draft.builder
        if (key := recipe.settings.model_dump_json()) not in paces:
            with using_threads(draft.submission.threads):
                paces[key] = MachineSpeed.of(recipe.untrained())
        past, clock = begun.get(name), _Clock(recipe, paces[key])
        for task in (past.plan if past else Plan.of(draft.submission)).tasks():
            if not (past and task in past.finished):
                seconds = clock.job(task, rehearsal.readiness[task.clinic])
                parent = sequence_name(task.parent)
                jobs.append(PlannedJob(name, task.kind, task.clinic, parent, seconds))
        before += 0 if past else clock.genesis()
        if draft is rehearsal.drafts[0]:
            before += clock.first_encoding(rehearsal.readiness.values())
    size = sum(size for _, size in space_needed(rehearsal))
    return Forecast(jobs, before + sum(job.seconds for job in jobs), round(size))


@dataclass(frozen=True)
class _Clock:
    builder: "GenesisBuilder"
    pace: "MachineSpeed"

    def job(self, task: Task, node: Readiness) -> float:
        """It supposes that training does not stop early, and leaves out any `analyses`."""
        own, pace = self.builder.settings, self.pace
        if task.kind == "evaluate":
            caches = self.builder.backbone.caches(own) and own.adapter_layers == 1
            heads = max(1, len(contributors(task.parent))) if caches else 1
            return _SECONDS_A_JOB + heads * self._over(pace.scoring, node, "dev", "test")
        replayed = node.splits["train"][0] * own.replay_notes / own.batch_size
        epoch = self._over(pace.training, node, "train")
        epoch += replayed * pace.training.seconds(*_PSEUDO_NOTE)
        checks = own.calibrate + own.epochs * bool(own.patience)
        return _SECONDS_A_JOB + own.epochs * epoch + checks * self._over(pace.scoring, node, "dev")

    def genesis(self) -> float:
        own = self.builder.settings
        if self.builder.folder.exists() or not self.builder.backbone.caches(own):
            return 0
        return own.pretrain_steps * own.batch_size * self.pace.training.seconds(*_PSEUDO_NOTE)

    def first_encoding(self, nodes: Iterable[Readiness]) -> float:
        cost, new = self.pace.encoding, (node for node in nodes if not node.encoded_bytes)
        needs_titles = self.builder.settings.start == "titles" and not any(
            user_cache().glob("titles/*")
        )
        titles = sum(map(len, self.builder.titles.distinct())) if needs_titles else 0
        return cost.seconds(0, titles) + sum(self._over(cost, node, *node.splits) for node in new)

    def _over(self, cost: "Cost", node: Readiness, *splits: Split) -> float:
        longest = self.builder.settings.most_tokens / TOKENS_PER_CHARACTER or float("inf")
        sizes = (node.splits[split] for split in splits if split in node.splits)
        return sum(cost.seconds(notes, min(size, notes * longest)) for notes, size in sizes)
