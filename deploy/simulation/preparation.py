"""Checks a study file and its clinics' notes before a simulation, without writing anything."""

import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from clinic_node.checkpoints import pin_of
from clinic_node.jobs.node import DataSizes, Node
from clinic_node.settings import NodeSettings
from coordinator.origins import Origins
from coordinator.planning.history import History
from coordinator.run_folder import RunFolder
from deploy.errors import BAD_INPUT
from deploy.simulation.launch import node_folder
from deploy.study.study_file import StudyFile
from deploy.study.submission import PreparedStudy, thread_count
from protocol.errors import RefusedError
from protocol.study.clinic import CACHE_GB, Privacy
from protocol.study.schedule import POOL
from sponge_core.errors import InputError


@dataclass(frozen=True)
class PreparedSimulation:
    """A study file that has passed every quick check, with the nodes that would run it."""

    run: RunFolder
    arms: list[PreparedStudy]
    nodes: list[NodeSettings]
    sizes: dict[str, DataSizes]
    """The size of each clinic's notes and cache."""
    warnings: list[str]
    earlier_runs: list[Path] = field(default_factory=list)
    """The run folders of the studies that `genesis.model` descends from, where they were found."""

    @classmethod
    def prepare(cls, study: Path, run: RunFolder, seed: int | None, threads: int | None) -> Self:
        """Read and check the study file `study`, to start it in `run` or to resume it there."""
        earlier = run.earlier_history()
        if earlier:
            earlier.require_not_stopped()
        file = StudyFile.read(study, seed, earlier)
        origins = file.earlier.origins(run.path) if file.earlier else Origins()
        if not earlier or file.others:
            file.require_few_enough_jobs()
        if earlier and threads is None:
            threads = earlier.submission.threads
        threads = thread_count(threads)
        # A clinic that has withdrawn may have taken its notes away.
        withdrawn = earlier.plan.withdrawn if earlier else frozenset()
        nodes = _nodes(file, run, threads, withdrawn)
        sizes = {node.clinic: _check_notes(node, file, earlier) for node in nodes}
        revision = earlier.genesis.backbone.revision if earlier else None
        arms = [PreparedStudy.of(arm, threads, revision) for arm in file.arms]
        backbone = str(arms[0].builder.backbone.files.folder.absolute())
        nodes = [node.model_copy(update={"backbone": backbone}) for node in nodes]
        warnings = [f"Clinic '{c}': {w}" for c, notes in sizes.items() for w in notes.warnings]
        simulation = cls(
            run, arms, nodes, sizes, file.warnings(origins) + warnings, origins.folders
        )
        if withdrawn and len(simulation.submitted_arms()) < len(arms):
            raise RefusedError(
                f"A clinic has withdrawn from {run.path}, so no method or seed can be added there. "
                "Name a new folder."
            )
        return simulation

    def submitted_arms(self) -> dict[str, History]:
        """Return the arms in the run folder, by name. Refuse one that the file lacks or changed."""
        arms = {arm.name: arm for arm in self.arms}
        histories = self.run.histories() if self.run.earlier_history() else []
        for history in histories:
            if history.submission.arm and history.name not in arms:
                raise RefusedError(
                    f"{self.run.path} holds a different study: it has the arm '{history.name}' "
                    "too. Put that back under compare or seeds, or name a new folder."
                )
            arm = arms[history.name] if history.submission.arm else self.arms[0]
            self.run.require_same_study(history.submission, arm.submission)
            name, copy = arm.builder.settings.backbone, arm.builder.backbone.files.pin
            pin_of(history.genesis.backbone).require_match(
                copy, name, f"the run in {self.run.path}"
            )
        return {history.name: history for history in histories}

    def warn(self) -> None:
        """Log the warnings about the study file and the notes."""
        for warning in self.warnings:
            logging.getLogger("sponge").warning(warning)


def _nodes(
    file: StudyFile, run: RunFolder, threads: int, withdrawn: frozenset[str]
) -> list[NodeSettings]:
    """Return a node for each clinic, and one that holds all training notes if an arm pools them."""
    pools = any(arm.study.schedule.kind == "pooled" for arm in file.arms)
    nodes = [
        NodeSettings(
            clinic=name,
            role=clinic.role,
            data=file.data_of(name).absolute(),
            reading=file.read_options_of(name),
            folder=node_folder(run, name),
            privacy=clinic.privacy or Privacy(),
            threads=threads,
            max_cache_gb=CACHE_GB if clinic.max_cache_gb is None else clinic.max_cache_gb,
            simulated=True,
        )
        for name, clinic in file.study.clinics.items()
        if name not in withdrawn and not (pools and name == POOL)
    ]
    if pools and withdrawn.isdisjoint(file.study.trainers):
        members = tuple(node for node in nodes if node.role == "train")
        changes = {"clinic": POOL, "folder": node_folder(run, POOL), "privacy": Privacy()}
        nodes.append(members[0].model_copy(update={**changes, "pool": members}))
    return nodes


def _check_notes(node: NodeSettings, file: StudyFile, earlier: History | None) -> DataSizes:
    try:
        return Node(node).check(file.labels, earlier.submission.digest if earlier else None)
    except BAD_INPUT as error:
        raise InputError(f"Clinic '{node.clinic}': {error}") from None
