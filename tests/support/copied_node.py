"""A hospital's node whose jobs are already computed, so that its results cost nothing to offer."""

import json
import shutil
from datetime import UTC, datetime
from pathlib import Path

import yaml

import sponge
from clinic_node.pilot.folder import NodeFolder
from clinic_node.privacy.approval import PendingRelease
from protocol.checkpoints.manifest import FileRef
from protocol.jobs.offer import JobOffer
from tests.support.studies import write_notes


class CopiedNode:
    """A copy in `folder` of one clinic's node and notes from the `InProcessRun` `run`."""

    def __init__(self, run, clinic, folder):
        self.run, self.clinic = run, clinic
        self.path = shutil.copytree(run.path / "nodes" / clinic, folder / clinic)
        self.data = Path(shutil.copy(run.nodes[clinic].settings.data, folder))
        self.configure(data=str(self.data), simulated=False, release="manual")

    def configure(self, **settings):
        """Change the node's settings, and open it again."""
        file = self.path / "node.yaml"
        file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | settings))
        self.folder, self.node = NodeFolder(self.path), sponge.ClinicNode(self.path)

    def finish(self, kind, parent):
        """Run the job of this kind on the checkpoint named `parent`, and let its result wait."""
        history, authority = self.run.history, self.run.registry.authority().signer.public
        manifest = history.find(parent)
        wanted = (self.clinic, kind, manifest.id)
        (job,) = [d.job for d in history.jobs if (d.job.clinic, d.job.kind, d.job.parent) == wanted]
        offer, node = (
            JobOffer(job=job, parent=manifest),
            self.folder.node(self.clinic, 1, authority),
        )
        result, files = node.run_job(offer, [], history.chain(manifest))
        about = {"study": history.name, "title": offer.title, "taken": datetime.now(UTC)}
        pending = PendingRelease(result=result, files=map(FileRef.of, files), pulled=0, **about)
        self.folder.outbox.put(pending)
        return pending

    def verdicts(self):
        """Return the stored verdict on each waiting result, without showing any."""
        decisions = map(self.folder.outbox.decision, self.folder.outbox.pending())
        return [decision and decision.verdict for decision in decisions]

    def edit_notes(self, edit):
        """Replace the records in the node's file by what `edit` makes of them."""
        write_notes(self.data, edit(list(map(json.loads, self.data.read_text().splitlines()))))
