"""Pushes to a registry without any model: good results, and spoilt ones that it must refuse."""

import numpy as np
import safetensors.numpy

from coordinator.run_folder import RunFolder
from protocol.checkpoints.manifest import FileRef, HeadFile
from protocol.signing.certificates import new_key
from protocol.signing.signatures import Release, Signer
from tests.support.pilot.blanks import blank_result, blank_study


class BlankRun:
    """A real registry with a study of random numbers, whose results are pushed by plain calls."""

    def __init__(self, path, clinics, database=None, **keys):
        self.path, self.folder = path, RunFolder(path)
        self.folder.mark()
        if database:
            self.folder.settings_file.write_text(f"database: {database}")
        self.registry = self.folder.registry
        self.signers = {clinic: Signer(new_key()) for clinic in clinics}
        self.study = self.submit(clinics, **keys)

    @property
    def history(self):
        """The current history of the first study."""
        return self.registry.histories()[self.study]

    def submit(self, clinics, **keys):
        """Submit a study, signed by the authority, and return its id."""
        submission, genesis, files = blank_study(list(clinics), **keys)
        release = Release.of_study(
            submission, genesis, self.registry.authority().signer, "operator"
        )
        with self.registry.staging(files) as staged:
            self.registry.submit(submission, genesis, staged, release)
        return submission.digest

    def accept(self, offer, result, files, registry=None):
        """Sign a result with its clinic's key, and push it."""
        registry = registry or self.registry
        release = Release.of_result(result, self.signers[offer.job.clinic])
        with registry.staging(files) as staged:
            registry.accept(offer, result, staged, release, pulled=0)

    def finish(self):
        """Push a result for each job of every study, and return this run."""
        while offers := [offer for study in self.folder.histories() for offer in study.ready()]:
            self.accept(offers[0], *blank_result(offers[0]))
        return self


def with_outcome(result, **changes):
    """Return a copy of a result with these fields of its outcome changed."""
    return result.model_copy(update={"outcome": result.outcome.model_copy(update=changes)})


def with_manifest(result, **changes):
    """Return a copy of a training result with these fields of its manifest changed."""
    return with_outcome(result, manifest=result.outcome.manifest.model_copy(update=changes))


def bad_pushes(result, files):
    """Spoil a good push in many ways. Return pairs of a pattern for the cause, and the push."""
    inputs, head = files
    tensors, heads = safetensors.numpy.load(inputs), result.outcome.manifest.heads
    name = max(tensors)

    def with_inputs(content):
        return with_manifest(result, inputs=FileRef.of(content)), [content, head]

    def with_tensor(values):
        return with_inputs(safetensors.numpy.save(tensors | {name: values}))

    other = HeadFile(name="genesis", file=heads[-1].file)
    with_text = safetensors.numpy.save(tensors, metadata={"note": "a long text"})
    return [
        ("digests", (result, [inputs])),
        ("digests", (result, [inputs[::-1], head])),
        ("another job|no such open job", (result.model_copy(update={"job": "0" * 64}), files)),
        ("wrong parent", (with_manifest(result, parents=("0" * 64,)), files)),
        ("not its own", (with_manifest(result, heads=(other, heads[-1])), files)),
        ("changes the titles", (with_manifest(result, titles=FileRef.of(head)), files)),
        ("figures", (with_outcome(result, wins=(0.1,) * 9), files)),
        ("not safetensors", with_inputs(b"\x80\x04pickle".ljust(len(inputs)))),
        ("shapes", with_tensor(tensors[name][1:])),
        ("shapes", with_tensor(tensors[name].reshape(2, -1))),
        ("shapes", with_inputs(with_text)),
        ("not finite", with_tensor(tensors[name] * np.float32("nan"))),
    ]
