"""`sponge audit privacy`: runs the leakage audit on a checkpoint in a node's folder."""

from os import PathLike
from pathlib import Path

from clinic_node.pilot.folder import NodeFolder
from clinic_node.privacy.leakage import Leakage, audit_leakage
from protocol.errors import RefusedError
from sponge_core.progress import Progress, silent


def audit_privacy(
    node: str | PathLike[str], ref: str = "latest", *, progress: Progress = silent
) -> Leakage:
    """Measure what a checkpoint gives away about the notes of the node in the folder `node`.

    `ref` names a checkpoint that the node trained, or `genesis`, which has seen no note.
    """
    path = Path(node)
    if (path / "run.json").exists():
        raise RefusedError(
            f"{path} is a run folder, and this needs a clinic's notes. Name a node's folder: in a "
            f"simulation, {path / 'nodes' / 'CLINIC'}."
        )
    folder = NodeFolder(path)
    folder.require_node()
    training = folder.state.find_training("latest" if ref == "genesis" else ref)
    job = training.checkpoint.job
    assert job is not None
    settings = folder.node(job.clinic, training.threads).settings
    if ref == "genesis":
        return audit_leakage(settings, job.study, training.ancestors[0], None, progress)
    return audit_leakage(settings, job.study, training.checkpoint, training.ancestors[-1], progress)
