"""Warns the researcher where a simulation scored notes that its checkpoints were trained on.

In a pilot each node can compare only its own record. Here every node's record can be read, and so
can those of the earlier simulations that `genesis.model` descends from.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from clinic_node.notes import ClinicNotes
from clinic_node.overlap import TrainedNotes
from clinic_node.records import TrainingRecord
from clinic_node.settings import NodeSettings
from clinic_node.state import NodeState
from coordinator.origins import Origins, origins_of
from coordinator.report.overlap import Overlap
from coordinator.report.writer import write_report
from coordinator.run_folder import RunFolder
from deploy.simulation.launch import node_folder
from protocol.checkpoints.manifest import Manifest
from protocol.errors import RefusedError
from sponge_core.codes.labels import LabelSpace
from sponge_core.errors import InputError

_Trainers = dict[Path, str]
"""For each node's folder, the id of one checkpoint that the node trained.

A node's notes cannot change within a run, so the record of one checkpoint stands for all.
"""


def check_scored_notes(run: RunFolder, nodes: Sequence[NodeSettings]) -> list[str]:
    """Return a warning for each clinic that scored trained notes, and mark it in the report."""
    genesis = run.history().genesis
    labels = LabelSpace.model_validate_json(run.registry.files.get(genesis.labels.sha256))
    warnings, trained_on, unknown = [], [], []
    for node, trained, is_complete in _trained_notes(run, nodes):
        prefix = f"Clinic '{node.clinic}':"
        if not is_complete:
            unknown.append(node.clinic)
            warnings.append(
                f"{prefix} its node's record of an earlier training was not found, so whether its "
                "dev or test notes were trained on then is unknown."
            )
        try:
            counts = " and ".join(trained.overlaps(ClinicNotes.read(node, labels)))
        except InputError as error:  # The file was changed while the study ran.
            warnings.append(f"{prefix} {error}")
            continue
        if counts:
            trained_on.append(node.clinic)
            warnings.append(
                f"{prefix} {counts} were trained on by checkpoints that it scored, or by their "
                "ancestors in this study or an earlier one. Those scores are too high."
            )
    earlier = Overlap.load(run)
    # What was found stays true even if the earlier study's folder is gone by now.
    trained_on = sorted({*earlier.trained_on, *trained_on})
    if (overlap := Overlap(trained_on=tuple(trained_on), unknown=tuple(unknown))) != earlier:
        overlap.save(run)
        write_report(run, run.history())
    return warnings


def _trained_notes(
    run: RunFolder, nodes: Sequence[NodeSettings]
) -> Iterator[tuple[NodeSettings, TrainedNotes, bool]]:
    """Yield each node that scored, the notes that trained its checkpoints, and if that is all."""
    genesis, origins = run.history().genesis, origins_of(run, run.history())
    inherited, record_of = _inherited_trainers(run, origins), cache(_record_of)
    untraced = genesis.inherits.clinics if genesis.inherits and origins.missing else ()
    for node in nodes:
        if (trainers := _trainers_of_scored(run, node.clinic)) is None:
            continue
        trained, is_complete = TrainedNotes(), node.clinic not in untraced
        for folder, checkpoint in (inherited | trainers).items():
            if record := record_of(folder, checkpoint):
                trained.add(record, same_clinic=folder.name == node.clinic)
            elif folder.name == node.clinic:
                is_complete = False
        yield node, trained, is_complete


def _trainers_of_scored(run: RunFolder, clinic: str) -> _Trainers | None:
    """Return the nodes that trained what `clinic` has scored, or None if it has scored nothing."""
    ancestries = [
        arm.ancestry(checkpoint)
        for arm in run.histories()
        for checkpoint in arm.checkpoints.values()
        if (checkpoint.id, clinic) in arm.evaluations
    ]
    return _trainers(run, [c for line in ancestries for c in line]) if ancestries else None


def _inherited_trainers(run: RunFolder, origins: Origins) -> _Trainers:
    """Return the simulated nodes that trained the earlier models that the run's genesis is from."""
    trainers: _Trainers = {}
    for source, folder in origins.found:
        earlier = RunFolder(folder) if folder else run
        trainers |= _trainers(earlier, source.history.ancestry(source.checkpoint))
    return trainers


def _trainers(run: RunFolder, checkpoints: Sequence[Manifest]) -> _Trainers:
    last = {checkpoint.clinic: checkpoint for checkpoint in checkpoints}
    return {node_folder(run, clinic): made.id for clinic, made in last.items() if clinic}


def _record_of(node: Path, checkpoint: str) -> TrainingRecord | None:
    try:
        return NodeState(node).training(checkpoint)
    except (OSError, RefusedError):
        return None
