"""The `ClinicNode` class: what a hospital does with its node, from Python."""

from pathlib import Path
from typing import TYPE_CHECKING

from clinic_node.pilot.hospital import HospitalNode
from protocol.files import StrPath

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

        with self._folder.client() as client:
            return download_model(client, study, ref, Path(out), self._folder)
