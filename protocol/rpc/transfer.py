"""Moving files over a link, in chunks. After a `LinkError`, the same call goes on from there."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from protocol.checkpoints.manifest import FileRef
from protocol.checkpoints.store import DamagedTransferError, FileStore, PartialFile
from protocol.errors import RefusedError
from protocol.rpc import sponge_v1_pb2 as wire
from protocol.rpc.client import Client
from protocol.rpc.limits import LARGEST_CHUNK, LONGEST_CHAIN, SMALLEST_CHUNK
from protocol.signing.chain import SignedCheckpoint


def pull(link: Client, study: str, file: FileRef, store: FileStore) -> None:
    """Fetch a file that `store` lacks. It is not synced: a store checks each file that it reads."""
    arrival = PartialFile(store.folder, file)
    arrival.path.unlink(missing_ok=True)
    offset = arrival.offset
    chunks = link.stream("Pull", wire.PullRequest(study=study, sha256=file.sha256, offset=offset))
    try:
        arrival.receive(offset, (chunk.content for chunk in chunks))
    except DamagedTransferError:
        if not offset:
            raise
        # A power cut may have spoilt the part that was here before.
        pull(link, study, file, store)


def pull_chain(link: Client, study: str, checkpoint: str) -> list[SignedCheckpoint]:
    """The checkpoint's signed ancestry, as yet unchecked."""
    steps = link.stream("Chain", wire.ChainQuery(study=study, checkpoint=checkpoint))
    return [
        SignedCheckpoint.parse(one.step, "The coordinator's chain")
        for one in islice(steps, LONGEST_CHAIN)
    ]


def push(link: Client, job: str, file: FileRef, path: Path) -> None:
    """`job` is empty for the file of a genesis."""
    upload = wire.Upload(job=job, sha256=file.sha256, size=file.size)
    offset = link.call("Prepare", upload).offset
    if offset == file.size:
        return

    def pieces() -> Iterator[wire.Piece]:
        yield wire.Piece(upload=upload, offset=offset)
        yield from (wire.Piece(content=chunk) for chunk in read_chunks(path, offset))

    try:
        link.call("Push", pieces())
    except RefusedError:
        if not offset or link.call("Prepare", upload).offset:
            raise
        # The part that the coordinator had was spoilt, and it has thrown that away.
        push(link, job, file, path)


def read_chunks(path: Path, offset: int) -> Iterator[bytes]:
    """Large chunks are quick, but a break loses the one under way. So they start small."""
    with path.open("rb", buffering=0) as stream:
        stream.seek(offset)
        sent = 0
        while chunk := stream.read(min(max(SMALLEST_CHUNK, sent // 2), LARGEST_CHUNK)):
            sent += len(chunk)
            yield chunk
