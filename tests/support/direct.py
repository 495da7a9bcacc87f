"""Real nodes and a real registry, with the jobs handed over by plain calls."""

from clinic_node.node import Node
from clinic_node.settings import NodeSettings
from coordinator.run_folder import RunFolder
from deploy.study_file import StudyFile
from deploy.submission import Draft
from sponge_core.progress import silent


class DirectRun:
    def __init__(self, study, path, database=None):
        file = StudyFile.read(study)
        if database:
            path.mkdir()
            (path / "coordinator.yaml").write_text(f"database: {database}")
        self.path, self.folder = path, RunFolder(path)
        self.nodes = {
            name: Node(
                NodeSettings(
                    clinic=name,
                    role=clinic.role,
                    data=file.data_of(name),
                    folder=path / "nodes" / name,
                    threads=1,
                )
            )
            for name, clinic in file.study.clinics.items()
        }
        draft = Draft.of(file, threads=1)
        if not database and (earlier := self.folder.earlier_history()):
            self.folder.require_same_study(earlier.submission, draft.submission)
            return
        with self.folder.running():
            genesis, files = draft.genesis(silent)
            with self.registry.staging(files) as staged:
                self.registry.submit(draft.submission, genesis, staged)

    @property
    def registry(self):
        return self.folder.registry

    @property
    def history(self):
        return self.folder.history()

    def do(self, offer):
        node = self.nodes[offer.job.clinic]
        return node.do(offer, [self.registry.files.get(d) for d in node.lacking(offer).files])

    def step(self):
        offer = self.history.ready()[0]
        self.accept(offer, *self.do(offer))

    def accept(self, offer, result, files):
        with self.registry.staging(files) as staged:
            self.registry.accept(offer, result, staged, pulled=1000)

    def finish(self):
        while self.history.ready():
            self.step()
        return self


def weights_of(run):
    checkpoints = RunFolder(run).history().checkpoints.values()
    return {checkpoint.name: checkpoint.weights for checkpoint in checkpoints}
