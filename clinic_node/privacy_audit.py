"""`audit privacy`: what a node's checkpoint gives away of its notes."""

from os import PathLike
from pathlib import Path

from clinic_node.pilot.folder import NodeFolder
from clinic_node.privacy.leakage import Leakage, audit_leakage
from protocol.errors import RefusedError
from sponge_core.progress import Progress, silent


def audit_privacy(
    node: str | PathLike[str], ref: str = "latest", *, progress: Progress = silent
) -> Leakage:
    """`ref` is a checkpoint that the node trained, or `genesis`, which has seen no note."""
    path = Path(node)
    if (path / "run.json").exists():
        raise RefusedError(
            f"{path} is a run folder, and this needs a clinic's notes. Name a node's folder: in a "
            f"simulation, {path / 'nodes' / 'CLINIC'}."
        )
    folder = NodeFolder(path)
    folder.require_node()
    trained = folder.state.trainings.find("latest" if ref == "genesis" else ref)
    job = trained.checkpoint.job
    assert job is not None
    own = folder.node(job.clinic, trained.threads)
    if ref == "genesis":
        return audit_leakage(own, job.study, trained.ancestors[0], None, progress)
    return audit_leakage(own, job.study, trained.checkpoint, trained.ancestors[-1], progress)
