"""A study file that has passed every quick check, with the nodes that would run it."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from clinic_node.jobs.node import Node, Readiness
from clinic_node.settings import NodeSettings
from coordinator.planning.history import History
from coordinator.run_folder import RunFolder
from deploy.errors import BAD_INPUT
from deploy.simulation.engines.fleet import thread_count
from deploy.simulation.launch import node_folder
from deploy.study.limits import require_few_enough_jobs
from deploy.study.study_file import StudyFile
from protocol.errors import RefusedError
from protocol.study.clinic import CACHE_GB, Privacy
from protocol.study.schedule import POOL
from sponge_core.errors import InputError

if TYPE_CHECKING:
    from deploy.study.submission import PreparedStudy


@dataclass(frozen=True)
class PreparedSimulation:
    run: RunFolder
    drafts: list["PreparedStudy"]
    nodes: list[NodeSettings]
    readiness: dict[str, Readiness]
    warnings: list[str]

    @classmethod
    def checked(cls, study: Path, run: RunFolder, seed: int | None, threads: int | None) -> Self:
        """This writes nothing."""
        earlier = run.earlier_history()
        file = StudyFile.read(study, seed, earlier.submission if earlier else None)
        if not earlier or file.others:
            require_few_enough_jobs(file)
        own = earlier.submission.threads if earlier and threads is None else thread_count(threads)
        # A clinic that has withdrawn may have taken its notes away.
        gone = earlier.plan.withdrawn if earlier else frozenset()
        nodes = _nodes(file, run, own, gone)
        readiness = {node.clinic: _checked(node, file, earlier) for node in nodes}

        # Torch takes seconds to load, and the commonest mistakes have been found without it.
        from deploy.study.submission import PreparedStudy

        drafts = [PreparedStudy.of(arm, own) for arm in file.arms]
        backbone = {"backbone": str(drafts[0].builder.backbone.files.folder.absolute())}
        warnings = [f"Clinic '{c}': {w}" for c, one in readiness.items() for w in one.warnings]
        nodes = [node.model_copy(update=backbone) for node in nodes]
        found = cls(run, drafts, nodes, readiness, file.warnings + warnings)
        if gone and len(found.begun()) < len(drafts):
            raise RefusedError(
                f"A clinic has withdrawn from {run.path}, so no method or seed can be added there. "
                "Name a new folder."
            )
        return found

    def begun(self) -> dict[str, History]:
        """The arms that the folder has, by name. Each must be one of the file's, as it is now."""
        now = {draft.submission.study.name: draft.submission for draft in self.drafts}
        histories = self.run.histories() if self.run.earlier_history() else []
        for history in histories:
            if history.submission.arm and history.name not in now:
                raise RefusedError(
                    f"{self.run.path} holds a different study: it has the arm '{history.name}' "
                    "too. Put that back under compare or seeds, or name a new folder."
                )
            own = now[history.name] if history.submission.arm else self.drafts[0].submission
            self.run.require_same_study(history.submission, own)
        return {history.name: history for history in histories}

    def warn(self) -> None:
        for warning in self.warnings:
            logging.getLogger("sponge").warning(warning)


def _nodes(
    file: StudyFile, run: RunFolder, threads: int, gone: frozenset[str]
) -> list[NodeSettings]:
    pools = any(arm.study.schedule.kind == "pooled" for arm in file.arms)
    names = (name for name in file.study.clinics if not (name in gone or (pools and name == POOL)))
    nodes = [_node(file, clinic, run, threads) for clinic in names]
    if pools and not gone.intersection(file.study.trainers):
        members = tuple(node for node in nodes if node.role == "train")
        own = {"clinic": POOL, "folder": node_folder(run, POOL), "privacy": Privacy()}
        nodes.append(members[0].model_copy(update={**own, "pool": members}))
    return nodes


def _node(file: StudyFile, clinic: str, run: RunFolder, threads: int) -> NodeSettings:
    own = file.study.clinics[clinic]
    return NodeSettings(
        clinic=clinic,
        role=own.role,
        data=file.data_of(clinic).absolute(),
        reading=file.reading_of(clinic),
        folder=node_folder(run, clinic),
        privacy=own.privacy or Privacy(),
        threads=threads,
        max_cache_gb=CACHE_GB if own.max_cache_gb is None else own.max_cache_gb,
        simulated=True,
    )


def _checked(node: NodeSettings, file: StudyFile, earlier: History | None) -> Readiness:
    try:
        return Node(node).check(file.labels, earlier.submission.digest if earlier else None)
    except BAD_INPUT as error:
        raise InputError(f"Clinic '{node.clinic}': {error}") from None
