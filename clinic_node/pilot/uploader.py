"""Takes released results to the coordinator. Nothing else in a node sends a result or a file."""

from clinic_node.pilot.folder import NodeFolder
from clinic_node.privacy.approval import PendingRelease
from protocol.logs import log_event
from protocol.rpc import sponge_v1_pb2 as wire
from protocol.rpc.client import Client
from protocol.rpc.transfer import push
from protocol.signing.release import Release


class Uploader:
    def __init__(self, folder: NodeFolder, link: Client) -> None:
        self.folder = folder
        self.link = link
        self._logged: set[str] = set()

    def deliver(self, parcel: PendingRelease) -> None:
        """It can be repeated at any point: files go on where they broke off."""
        if self.folder.verdict(parcel) != "released":
            return
        log_event("pushing", job=parcel.job, what=parcel.title)
        paths = [self.folder.state.files.sound_path(file.sha256) for file in parcel.files]
        decision = self.folder.outbox.decision(parcel)
        if parcel.job not in self._logged:
            self.folder.egress_log.add(
                "sending",
                job=parcel.job,
                to=self.link.credentials.address,
                released_by=decision.by if decision else "the setting `release: automatic`",
                **parcel.model_dump(mode="json", exclude={"format_version", "taken"}),
            )
            self._logged.add(parcel.job)
        for file, path in zip(parcel.files, paths, strict=True):
            push(self.link, parcel.job, file, path)
        by, time = (decision.by, decision.time) if decision else (None, None)
        release = Release.of_result(parcel.result, self.folder.state.signer(), by, time).canonical()
        result = parcel.result.canonical()
        self.link.call(
            "Finish", wire.JobResult(result=result, release=release, pulled=parcel.pulled)
        )
        self.close(parcel.job, "delivered")

    def close(self, job: str, fate: str) -> None:
        """The result stays in the node's state, so the job is not computed again if it returns."""
        self.folder.egress_log.add(fate, job=job)
        self.folder.outbox.remove(job)
        self._logged.discard(job)
        log_event(fate, job=job)
