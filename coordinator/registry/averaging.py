"""FedAvg's step at the coordinator, by Flower's own aggregation. FedProx's is the same."""

from collections.abc import Sequence
from importlib.metadata import version

import safetensors.numpy

from protocol.checkpoints.derivation import average_of
from protocol.checkpoints.manifest import FileRef, Manifest
from protocol.checkpoints.store import FileStore

_WEIGHT = "num-examples"


def averaged(parents: Sequence[Manifest], store: FileStore) -> Manifest:
    """Each counts by its rounded number of notes. The new files and manifest are put in `store`."""
    weights = [one.train_notes or 1 for one in parents]
    inputs = _mean([one.inputs for one in parents], weights, store)
    head = _mean([one.heads[-1].file for one in parents], weights, store)
    software = {name: version(name) for name in ("sponge-fleet", "flwr", "numpy")}
    manifest = average_of(parents, inputs, head, software)
    store.put(manifest.canonical())
    return manifest


def _mean(files: Sequence[FileRef], weights: Sequence[int], store: FileStore) -> FileRef:
    from flwr.app import Array, ArrayRecord, MetricRecord, RecordDict
    from flwr.serverapp.strategy.strategy_utils import aggregate_arrayrecords

    def reply(file: FileRef, weight: int) -> RecordDict:
        tensors = safetensors.numpy.load(store.get(file.sha256))
        arrays = ArrayRecord({name: Array(tensor) for name, tensor in tensors.items()})
        return RecordDict({"arrays": arrays, "metrics": MetricRecord({_WEIGHT: weight})})

    mean = aggregate_arrayrecords(list(map(reply, files, weights)), _WEIGHT)
    store.put(content := safetensors.numpy.save({name: a.numpy() for name, a in mean.items()}))
    return FileRef.of(content)
