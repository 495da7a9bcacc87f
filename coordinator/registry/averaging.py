"""Averages the checkpoints of a FedAvg or FedProx round, with Flower's own aggregation."""

from collections.abc import Sequence
from importlib.metadata import version

import safetensors.numpy

from protocol.checkpoints.manifest import FileRef, Manifest, average_of
from protocol.checkpoints.store import FileStore

_WEIGHT = "num-examples"


def store_average(parents: Sequence[Manifest], store: FileStore) -> Manifest:
    """Store the mean of `parents`, each weighted by its rounded number of notes, and return it."""
    weights = [parent.train_notes or 1 for parent in parents]
    inputs = _store_mean([parent.inputs for parent in parents], weights, store)
    head = _store_mean([parent.heads[-1].file for parent in parents], weights, store)
    software = {name: version(name) for name in ("sponge-fleet", "flwr", "numpy")}
    manifest = average_of(parents, inputs, head, software)
    store.put(manifest.canonical())
    return manifest


def _store_mean(files: Sequence[FileRef], weights: Sequence[int], store: FileStore) -> FileRef:
    from flwr.app import Array, ArrayRecord, MetricRecord, RecordDict
    from flwr.serverapp.strategy.strategy_utils import aggregate_arrayrecords

    def as_flower_reply(file: FileRef, weight: int) -> RecordDict:
        tensors = safetensors.numpy.load(store.get(file.sha256))
        arrays = ArrayRecord({name: Array(tensor) for name, tensor in tensors.items()})
        return RecordDict({"arrays": arrays, "metrics": MetricRecord({_WEIGHT: weight})})

    mean = aggregate_arrayrecords(list(map(as_flower_reply, files, weights)), _WEIGHT)
    content = safetensors.numpy.save({name: array.numpy() for name, array in mean.items()})
    return FileRef(sha256=store.put(content), size=len(content))
