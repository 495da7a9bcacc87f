"""Runs a study in this process, with no transport between the registry and the nodes."""

from clinic_node.pilot.folder import NodeFolder
from coordinator.links import link_both_ways
from coordinator.run_folder import RunFolder
from deploy.simulation.launch import set_up_nodes
from deploy.simulation.preparation import PreparedSimulation
from protocol.signing.signatures import Release
from sponge_core.progress import silent


class InProcessRun:
    """A run with real nodes and a real registry, whose jobs are handed over by function calls.

    It submits the study file `study` to the run folder `path`, or resumes the study there.
    `database` is the URL of an empty database to use in place of SQLite.
    """

    def __init__(self, study, path, database=None):
        if database:
            path.mkdir()
            (path / "coordinator.yaml").write_text(f"database: {database}")
        self.path, self.folder = path, RunFolder(path)
        simulation = PreparedSimulation.prepare(
            study, RunFolder(path / "new") if database else self.folder, None, 1
        )
        begun = simulation.submitted_arms()
        for draft in simulation.arms:
            if draft.submission.study.name not in begun:
                self.submit(draft)
        link_both_ways(path, simulation.earlier_runs)
        settings = [
            node.model_copy(update={"folder": path / "nodes" / node.clinic})
            for node in simulation.nodes
        ]
        set_up_nodes(self.folder, settings)
        authority = self.registry.authority().signer.public
        self.nodes = {
            node.clinic: NodeFolder(node.folder).node(node.clinic, 1, authority)
            for node in settings
        }

    def submit(self, draft):
        """Build the genesis of one arm of the study, and submit the arm to the registry."""
        with self.folder.locked():
            genesis, files = draft.genesis(silent)
            signer = self.registry.authority().signer
            release = Release.of_study(draft.submission, genesis, signer, "operator")
            with self.registry.staging(files) as staged:
                self.registry.submit(draft.submission, genesis, staged, release)

    @property
    def registry(self):
        """The run folder's registry."""
        return self.folder.registry

    @property
    def history(self):
        """The current history of the study's main arm."""
        return self.folder.history()

    def run_job(self, offer):
        """Run an offered job at its clinic's node, and return the result and its files."""
        node = self.nodes[offer.job.clinic]
        files = [self.registry.files.get(digest) for digest in node.missing_files(offer).files]
        return node.run_job(
            offer, files, self.registry.histories()[offer.job.study].chain(offer.parent)
        )

    def step(self):
        """Run the first job that is ready, and accept its result."""
        offer = next(offer for arm in self.folder.histories() for offer in arm.ready())
        self.accept(offer, *self.run_job(offer))

    def accept(self, offer, result, files):
        """Sign a result as its node would, store it, and give the node its receipt."""
        state = self.nodes[offer.job.clinic].state
        release = Release.of_result(result, state.signer())
        with self.registry.staging(files) as staged:
            self.registry.accept(offer, result, staged, release, pulled=1000)
        receipt = self.registry.state().receipt
        state.receipts.append(receipt, receipt.signature.key)

    def finish(self):
        """Run jobs until none is ready, and return this run."""
        while any(arm.ready() for arm in self.folder.histories()):
            self.step()
        return self


def weights_of(run):
    """Return the weights digest of each checkpoint in the run folder `run`, by name.

    The name of a checkpoint in a comparison arm begins with the arm's name.
    """
    weights = {}
    for arm in RunFolder(run).histories():
        prefix = f"{arm.name}: " if arm.submission.arm else ""
        for checkpoint in arm.checkpoints.values():
            weights[prefix + checkpoint.name] = checkpoint.weights
    return weights
