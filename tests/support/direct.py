"""Real nodes and a real registry, with the jobs handed over by plain calls."""

from clinic_node.pilot.folder import NodeFolder
from coordinator.run_folder import RunFolder
from deploy.simulation.launch import set_up_nodes
from deploy.simulation.preparation import PreparedSimulation
from protocol.signing.release import Release
from sponge_core.progress import silent


class DirectRun:
    def __init__(self, study, path, database=None):
        if database:
            path.mkdir()
            (path / "coordinator.yaml").write_text(f"database: {database}")
        self.path, self.folder = path, RunFolder(path)
        rehearsal = PreparedSimulation.checked(
            study, RunFolder(path / "new") if database else self.folder, None, 1
        )
        begun = rehearsal.begun()
        for draft in rehearsal.drafts:
            if draft.submission.study.name not in begun:
                self.submit(draft)
        settings = [
            one.model_copy(update={"folder": path / "nodes" / one.clinic})
            for one in rehearsal.nodes
        ]
        set_up_nodes(self.folder, settings)
        authority = self.registry.authority().signer.public
        self.nodes = {
            one.clinic: NodeFolder(one.folder).node(one.clinic, 1, authority) for one in settings
        }

    def submit(self, draft):
        with self.folder.running():
            genesis, files = draft.genesis(silent)
            signer = self.registry.authority().signer
            release = Release.of_study(draft.submission, genesis, signer, "operator")
            with self.registry.staging(files) as staged:
                self.registry.submit(draft.submission, genesis, staged, release)

    @property
    def registry(self):
        return self.folder.registry

    @property
    def history(self):
        return self.folder.history()

    def run_job(self, offer):
        node = self.nodes[offer.job.clinic]
        files = [self.registry.files.get(digest) for digest in node.missing_files(offer).files]
        return node.run_job(
            offer, files, self.registry.histories()[offer.job.study].chain(offer.parent)
        )

    def step(self):
        offer = next(offer for arm in self.folder.histories() for offer in arm.ready())
        self.accept(offer, *self.run_job(offer))

    def accept(self, offer, result, files):
        state = self.nodes[offer.job.clinic].state
        release = Release.of_result(result, state.signer())
        with self.registry.staging(files) as staged:
            self.registry.accept(offer, result, staged, release, pulled=1000)
        receipt = self.registry.state().receipt
        state.receipts.keep(receipt, receipt.signature.key)

    def finish(self):
        while any(arm.ready() for arm in self.folder.histories()):
            self.step()
        return self


def weights_of(run):
    return {
        f"{arm.name}: " * bool(arm.submission.arm) + checkpoint.name: checkpoint.weights
        for arm in RunFolder(run).histories()
        for checkpoint in arm.checkpoints.values()
    }
