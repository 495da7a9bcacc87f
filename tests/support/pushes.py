"""A good push, spoilt in each way that the registry must refuse."""

import numpy as np
import safetensors.numpy

from protocol.checkpoints.manifest import FileRef, HeadFile


def with_outcome(result, **changes):
    return result.model_copy(update={"outcome": result.outcome.model_copy(update=changes)})


def with_manifest(result, **changes):
    return with_outcome(result, manifest=result.outcome.manifest.model_copy(update=changes))


def bad_pushes(result, files):
    """Pairs of a pattern for the cause, and the result with its files."""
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
