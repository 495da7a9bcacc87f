"""The `ClinicNode` class: what a hospital does with its node, from Python."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from clinic_node.pilot.hospital import HospitalNode
from protocol.checkpoints.manifest import Manifest
from protocol.files import StrPath
from protocol.rpc import sponge_v1_pb2 as wire
from protocol.rpc.listing import ListedCheckpoint
from protocol.study.schedule import POOL

if TYPE_CHECKING:
    from coordinator.registry.lineage import Checkpoint


class ClinicNode(HospitalNode):
    """A hospital's node, made from its folder. It has a method for each `sponge node` command."""

    def export(
        self, out: StrPath, *, study: str | None = None, ref: str = "latest"
    ) -> "Checkpoint":
        """Download the checkpoint `ref`, and save it as a model in the new folder `out`.

        The model loads this node's backbone. `study` is needed only if there are several.
        """
        from deploy.exported_model import download_model
        from sponge_core.model.files import ModelFiles

        folder = self._folder
        with folder.client() as client:
            self._warn_of_withdrawals(self._ask_ledger("Earlier exports may have been withdrawn."))
            checkpoint = download_model(client, study, ref, Path(out), folder)
            reply = client.stub.Describe(wire.CheckpointQuery(study=study, ref=checkpoint.id))
        manifest = Manifest.parse(reply.manifest, "The coordinator's checkpoint")
        folder.state.record_export(manifest, reply.study, Path(out))
        self._warn_of_trained_notes(manifest, reply.study, ModelFiles.load(Path(out)).labels)
        return checkpoint

    def _list_checkpoints(self) -> list[ListedCheckpoint] | None:
        """Ask the coordinator, or for a simulated node read the run folder that holds it."""
        if not self._folder.settings.simulated:
            return super()._list_checkpoints()
        from coordinator.run_folder import RunFolder
        from coordinator.withdrawal import follow_earlier_runs

        path = self._folder.path.resolve()
        follow_earlier_runs(run := RunFolder(path.parent.parent), about=())
        pooling = (history.submission.study for history in run.histories() if history.plan.pooled)
        if path.name != POOL and any(path.name in study.trainers for study in pooling):
            logging.getLogger("sponge").warning(
                "This clinic's notes were also pooled. The node %s has the record of that.",
                path.with_name(POOL),
            )
        return [
            ListedCheckpoint(
                id=checkpoint,
                name=manifest.name,
                study=history.id,
                study_name=history.name,
                status=history.status_of(manifest),
                own=manifest.clinic == path.name,
                time=history.times[checkpoint],
            )
            for history in run.histories()
            for manifest, checkpoint, _ in history.stored.values()
        ]
