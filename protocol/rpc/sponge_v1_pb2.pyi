from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Empty(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class SigningRequest(_message.Message):
    __slots__ = ("pem", "signer")
    PEM_FIELD_NUMBER: _ClassVar[int]
    SIGNER_FIELD_NUMBER: _ClassVar[int]
    pem: bytes
    signer: str
    def __init__(self, pem: _Optional[bytes] = ..., signer: _Optional[str] = ...) -> None: ...

class Certificate(_message.Message):
    __slots__ = ("pem",)
    PEM_FIELD_NUMBER: _ClassVar[int]
    pem: bytes
    def __init__(self, pem: _Optional[bytes] = ...) -> None: ...

class Greeting(_message.Message):
    __slots__ = ("unix_time", "software", "studies")
    UNIX_TIME_FIELD_NUMBER: _ClassVar[int]
    SOFTWARE_FIELD_NUMBER: _ClassVar[int]
    STUDIES_FIELD_NUMBER: _ClassVar[int]
    unix_time: float
    software: str
    studies: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, unix_time: _Optional[float] = ..., software: _Optional[str] = ..., studies: _Optional[_Iterable[bytes]] = ...) -> None: ...

class CheckpointQuery(_message.Message):
    __slots__ = ("study", "ref")
    STUDY_FIELD_NUMBER: _ClassVar[int]
    REF_FIELD_NUMBER: _ClassVar[int]
    study: str
    ref: str
    def __init__(self, study: _Optional[str] = ..., ref: _Optional[str] = ...) -> None: ...

class Checkpoint(_message.Message):
    __slots__ = ("study", "manifest", "best_heads", "status", "calibrations")
    class BestHeadsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class CalibrationsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: bytes
        def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...
    STUDY_FIELD_NUMBER: _ClassVar[int]
    MANIFEST_FIELD_NUMBER: _ClassVar[int]
    BEST_HEADS_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    CALIBRATIONS_FIELD_NUMBER: _ClassVar[int]
    study: str
    manifest: bytes
    best_heads: _containers.ScalarMap[str, str]
    status: str
    calibrations: _containers.ScalarMap[str, bytes]
    def __init__(self, study: _Optional[str] = ..., manifest: _Optional[bytes] = ..., best_heads: _Optional[_Mapping[str, str]] = ..., status: _Optional[str] = ..., calibrations: _Optional[_Mapping[str, bytes]] = ...) -> None: ...

class ChainQuery(_message.Message):
    __slots__ = ("study", "checkpoint")
    STUDY_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_FIELD_NUMBER: _ClassVar[int]
    study: str
    checkpoint: str
    def __init__(self, study: _Optional[str] = ..., checkpoint: _Optional[str] = ...) -> None: ...

class ChainStep(_message.Message):
    __slots__ = ("step",)
    STEP_FIELD_NUMBER: _ClassVar[int]
    step: bytes
    def __init__(self, step: _Optional[bytes] = ...) -> None: ...

class CheckpointListing(_message.Message):
    __slots__ = ("id", "name", "study", "study_name", "status", "own", "unix_time")
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    STUDY_FIELD_NUMBER: _ClassVar[int]
    STUDY_NAME_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    OWN_FIELD_NUMBER: _ClassVar[int]
    UNIX_TIME_FIELD_NUMBER: _ClassVar[int]
    id: str
    name: str
    study: str
    study_name: str
    status: str
    own: bool
    unix_time: float
    def __init__(self, id: _Optional[str] = ..., name: _Optional[str] = ..., study: _Optional[str] = ..., study_name: _Optional[str] = ..., status: _Optional[str] = ..., own: _Optional[bool] = ..., unix_time: _Optional[float] = ...) -> None: ...

class PullRequest(_message.Message):
    __slots__ = ("study", "sha256", "offset")
    STUDY_FIELD_NUMBER: _ClassVar[int]
    SHA256_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    study: str
    sha256: str
    offset: int
    def __init__(self, study: _Optional[str] = ..., sha256: _Optional[str] = ..., offset: _Optional[int] = ...) -> None: ...

class Chunk(_message.Message):
    __slots__ = ("content",)
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    content: bytes
    def __init__(self, content: _Optional[bytes] = ...) -> None: ...

class Holdings(_message.Message):
    __slots__ = ("holdings", "studies", "process", "fault", "causes")
    class CausesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    HOLDINGS_FIELD_NUMBER: _ClassVar[int]
    STUDIES_FIELD_NUMBER: _ClassVar[int]
    PROCESS_FIELD_NUMBER: _ClassVar[int]
    FAULT_FIELD_NUMBER: _ClassVar[int]
    CAUSES_FIELD_NUMBER: _ClassVar[int]
    holdings: _containers.RepeatedScalarFieldContainer[bytes]
    studies: _containers.RepeatedScalarFieldContainer[str]
    process: str
    fault: str
    causes: _containers.ScalarMap[str, str]
    def __init__(self, holdings: _Optional[_Iterable[bytes]] = ..., studies: _Optional[_Iterable[str]] = ..., process: _Optional[str] = ..., fault: _Optional[str] = ..., causes: _Optional[_Mapping[str, str]] = ...) -> None: ...

class HeartbeatReply(_message.Message):
    __slots__ = ("finished", "withdrawn", "next_seconds", "receipt", "withdrawn_checkpoints", "receipt_time")
    FINISHED_FIELD_NUMBER: _ClassVar[int]
    WITHDRAWN_FIELD_NUMBER: _ClassVar[int]
    NEXT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    RECEIPT_FIELD_NUMBER: _ClassVar[int]
    WITHDRAWN_CHECKPOINTS_FIELD_NUMBER: _ClassVar[int]
    RECEIPT_TIME_FIELD_NUMBER: _ClassVar[int]
    finished: _containers.RepeatedScalarFieldContainer[str]
    withdrawn: _containers.RepeatedScalarFieldContainer[str]
    next_seconds: float
    receipt: bytes
    withdrawn_checkpoints: int
    receipt_time: str
    def __init__(self, finished: _Optional[_Iterable[str]] = ..., withdrawn: _Optional[_Iterable[str]] = ..., next_seconds: _Optional[float] = ..., receipt: _Optional[bytes] = ..., withdrawn_checkpoints: _Optional[int] = ..., receipt_time: _Optional[str] = ...) -> None: ...

class TakeReply(_message.Message):
    __slots__ = ("assignment",)
    ASSIGNMENT_FIELD_NUMBER: _ClassVar[int]
    assignment: bytes
    def __init__(self, assignment: _Optional[bytes] = ...) -> None: ...

class JobResult(_message.Message):
    __slots__ = ("result", "pulled", "release", "seal")
    RESULT_FIELD_NUMBER: _ClassVar[int]
    PULLED_FIELD_NUMBER: _ClassVar[int]
    RELEASE_FIELD_NUMBER: _ClassVar[int]
    SEAL_FIELD_NUMBER: _ClassVar[int]
    result: bytes
    pulled: int
    release: bytes
    seal: str
    def __init__(self, result: _Optional[bytes] = ..., pulled: _Optional[int] = ..., release: _Optional[bytes] = ..., seal: _Optional[str] = ...) -> None: ...

class Upload(_message.Message):
    __slots__ = ("job", "sha256", "size")
    JOB_FIELD_NUMBER: _ClassVar[int]
    SHA256_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    job: str
    sha256: str
    size: int
    def __init__(self, job: _Optional[str] = ..., sha256: _Optional[str] = ..., size: _Optional[int] = ...) -> None: ...

class Offset(_message.Message):
    __slots__ = ("offset",)
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    offset: int
    def __init__(self, offset: _Optional[int] = ...) -> None: ...

class Piece(_message.Message):
    __slots__ = ("upload", "offset", "content")
    UPLOAD_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    upload: Upload
    offset: int
    content: bytes
    def __init__(self, upload: _Optional[_Union[Upload, _Mapping]] = ..., offset: _Optional[int] = ..., content: _Optional[bytes] = ...) -> None: ...

class StudySubmission(_message.Message):
    __slots__ = ("submission", "genesis", "release")
    SUBMISSION_FIELD_NUMBER: _ClassVar[int]
    GENESIS_FIELD_NUMBER: _ClassVar[int]
    RELEASE_FIELD_NUMBER: _ClassVar[int]
    submission: bytes
    genesis: bytes
    release: bytes
    def __init__(self, submission: _Optional[bytes] = ..., genesis: _Optional[bytes] = ..., release: _Optional[bytes] = ...) -> None: ...

class Steering(_message.Message):
    __slots__ = ("study", "action", "clinic", "job", "ref")
    STUDY_FIELD_NUMBER: _ClassVar[int]
    ACTION_FIELD_NUMBER: _ClassVar[int]
    CLINIC_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    REF_FIELD_NUMBER: _ClassVar[int]
    study: str
    action: str
    clinic: str
    job: str
    ref: str
    def __init__(self, study: _Optional[str] = ..., action: _Optional[str] = ..., clinic: _Optional[str] = ..., job: _Optional[str] = ..., ref: _Optional[str] = ...) -> None: ...

class StudyQuery(_message.Message):
    __slots__ = ("study",)
    STUDY_FIELD_NUMBER: _ClassVar[int]
    study: str
    def __init__(self, study: _Optional[str] = ...) -> None: ...

class StatusReply(_message.Message):
    __slots__ = ("studies",)
    STUDIES_FIELD_NUMBER: _ClassVar[int]
    studies: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, studies: _Optional[_Iterable[bytes]] = ...) -> None: ...

class Faults(_message.Message):
    __slots__ = ("faults",)
    FAULTS_FIELD_NUMBER: _ClassVar[int]
    faults: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, faults: _Optional[_Iterable[str]] = ...) -> None: ...

class LedgerEntry(_message.Message):
    __slots__ = ("entry", "hash", "signature", "record")
    ENTRY_FIELD_NUMBER: _ClassVar[int]
    HASH_FIELD_NUMBER: _ClassVar[int]
    SIGNATURE_FIELD_NUMBER: _ClassVar[int]
    RECORD_FIELD_NUMBER: _ClassVar[int]
    entry: str
    hash: str
    signature: str
    record: str
    def __init__(self, entry: _Optional[str] = ..., hash: _Optional[str] = ..., signature: _Optional[str] = ..., record: _Optional[str] = ...) -> None: ...
