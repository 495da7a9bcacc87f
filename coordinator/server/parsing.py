"""Parses the records in a request. A refusal never quotes what the sender wrote."""

from grpc import ServicerContext as Context
from pydantic import ValidationError

from coordinator.server.interceptor import revision_of
from coordinator.server.job_queue import NodeReport
from coordinator.server.leases import NodeCondition
from protocol.config.validation import Model
from protocol.errors import RefusedError, VersionError
from protocol.jobs.causes import known_cause
from protocol.jobs.offer import JobProgress
from protocol.rpc import sponge_v1_pb2 as wire
from protocol.signing.signatures import Release


def parse_node_report(request: wire.Holdings, context: Context) -> NodeReport:
    """Parse what a node says of itself. Of its causes, only the known words are kept."""
    jobs = [parse_record(JobProgress, content) for content in request.holdings]
    causes = {job: known_cause(cause) for job, cause in request.causes.items()}
    fault = known_cause(request.fault) if request.fault else None
    condition = NodeCondition(revision_of(context), fault, causes)
    return NodeReport(request.process[:64], request.studies, jobs, condition)


def parse_release(content: bytes) -> Release:
    """Parse a signed release, and refuse a request that has none."""
    if not content:
        raise VersionError(
            "Incompatible version: the coordinator takes only what is signed. Install the same "
            "release of Sponge at both ends."
        )
    return parse_record(Release, content)


def parse_record(model: type[Model], content: bytes) -> Model:
    """Parse a record from a request. A refusal repeats no value and no key that the sender made."""
    try:
        return model.model_validate_json(content)
    except ValidationError as error:
        problem, name = error.errors()[0], model.__name__.lower()
        if problem["loc"][-1:] == ("format_version",):
            raise VersionError(
                f"Incompatible version: the {name} has a format that the coordinator does not "
                "know. Install the same release of Sponge at both ends."
            ) from None
        known = problem["loc"][:-1] if problem["type"] == "extra_forbidden" else problem["loc"]
        place = ".".join(map(str, known))[:80] or "its top"
        raise RefusedError(f"The {name} was refused at {place}: {problem['msg'][:200]}.") from None
