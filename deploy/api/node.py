"""The hospital's side of a pilot, from Python."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from clinic_node.pilot.hospital import Hospital

if TYPE_CHECKING:
    from coordinator.registry.lineage import Checkpoint


class ClinicNode(Hospital):
    """A hospital's node, made from its folder. It has a method for each `sponge node` command."""

    def export(
        self, out: str | PathLike[str], *, study: str | None = None, ref: str = "latest"
    ) -> "Checkpoint":
        """Save a checkpoint of the study for `predict`, with this node's backbone."""
        from deploy.export.download import download_model

        folder = self._folder
        with folder.client() as link:
            return download_model(
                link,
                study,
                ref,
                Path(out),
                folder.state.files,
                folder.backbone,
                folder.settings.peers,
            )
