"""Real nodes and a real registry, with the jobs handed over by plain calls."""

from clinic_node.node import Node
from clinic_node.settings import NodeSettings
from coordinator.run_folder import RunFolder
from deploy.simulation.launch import set_up_nodes
from deploy.study_file import StudyFile
from deploy.submission import Draft
from protocol.release import Release
from protocol.study import CACHE_GB, Privacy
from sponge_core.progress import silent


class DirectRun:
    def __init__(self, study, path, database=None):
        if database:
            path.mkdir()
            (path / "coordinator.yaml").write_text(f"database: {database}")
        self.path, self.folder = path, RunFolder(path)
        earlier = None if database else self.folder.earlier_history()
        file = StudyFile.read(study, begun=earlier and earlier.submission)
        draft = Draft.of(file, threads=1)
        if earlier:
            self.folder.require_same_study(earlier.submission, draft.submission)
        else:
            self.submit(draft)
        settings = [
            NodeSettings(
                clinic=name,
                role=clinic.role,
                data=file.data_of(name).absolute(),
                reading=file.reading_of(name),
                folder=path / "nodes" / name,
                backbone=file.settings.backbone,
                threads=1,
                privacy=clinic.privacy or Privacy(),
                max_cache_gb=clinic.max_cache_gb or CACHE_GB,
                authority=self.registry.authority().signer.public,
            )
            for name, clinic in file.study.clinics.items()
        ]
        set_up_nodes(self.folder, settings)
        self.nodes = {one.clinic: Node(one) for one in settings}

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

    def do(self, offer):
        node = self.nodes[offer.job.clinic]
        files = [self.registry.files.get(digest) for digest in node.lacking(offer).files]
        return node.do(offer, files, self.history.chain(offer.parent))

    def step(self):
        offer = self.history.ready()[0]
        self.accept(offer, *self.do(offer))

    def accept(self, offer, result, files):
        state = self.nodes[offer.job.clinic].state
        release = Release.of_result(result, state.signer())
        with self.registry.staging(files) as staged:
            self.registry.accept(offer, result, staged, release, pulled=1000)
        receipt = self.registry.state().receipt
        state.receipts.keep(receipt, receipt.signature.key)

    def finish(self):
        while self.history.ready():
            self.step()
        return self


def weights_of(run):
    checkpoints = RunFolder(run).history().checkpoints.values()
    return {checkpoint.name: checkpoint.weights for checkpoint in checkpoints}
