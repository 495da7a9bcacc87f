"""Gives a simulated node the folder of a hospital's node, so that `sponge node` works there too."""

import sys

from clinic_node.pilot.folder import NodeFolder
from clinic_node.settings import HospitalSettings, NodeSettings
from protocol.config.yaml_file import write_settings
from protocol.jobs.assignments import ANY_STUDY
from protocol.rpc.address import NO_PROXY


def set_up_simulated_node(node: NodeSettings) -> None:
    """Make the node's folder, with settings that accept any job and need no approval."""
    folder = NodeFolder(node.folder)
    folder.state.prepare()
    settings = HospitalSettings(
        data=str(node.data),
        studies=(ANY_STUDY,),
        release="automatic",
        max_threads=node.threads,
        max_epochs=sys.maxsize,
        backbone=str(node.backbone),
        proxy=NO_PROXY,
        simulated=True,
        pool=tuple(member.clinic for member in node.pool) or None,
        **node.model_dump(include={"role", "max_cache_gb", "privacy"}),
        **node.reading.model_dump(),
    )
    write_settings(folder.settings_file, settings)
