"""Joins the service to gRPC: admits each caller, and turns each failure into a status."""

import logging
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import grpc
from google.protobuf.message import Message

from coordinator.server.auth import BusyError, ForbiddenError, VersionError
from coordinator.server.service import RIGHTS, Caller, Service
from protocol.errors import AccessError, RefusedError, RunError, TransportError, describe_os_error
from protocol.logs import log_event
from protocol.rpc.limits import SERVICE
from protocol.rpc.methods import METHODS

Code = grpc.StatusCode

Tap = Callable[[str, Message], None]
"""Sees every message, in either direction, with the name of its call."""

# Each kind stands before its base class.
_CODES = (
    (VersionError, Code.FAILED_PRECONDITION),
    (AccessError, Code.UNAUTHENTICATED),
    (ForbiddenError, Code.PERMISSION_DENIED),
    (RefusedError, Code.INVALID_ARGUMENT),
    (BusyError, Code.RESOURCE_EXHAUSTED),
    (TransportError, Code.ABORTED),
)


class Dispatch:
    def __init__(self, service: Service, tap: Tap | None) -> None:
        self.service = service
        self.tap = tap
        self.calls: Counter[tuple[str, str]] = Counter()
        """By call and status."""

    def handler(self) -> grpc.GenericRpcHandler:
        return grpc.method_handlers_generic_handler(SERVICE, {n: self._method(n) for n in METHODS})

    def _method(self, name: str) -> Any:
        method, answer = METHODS[name], getattr(self.service, name.lower())

        def reply(request: Any, context: grpc.ServicerContext) -> Any:
            with self._call(name, context) as caller:
                return answer(request, caller)

        def replies(request: Any, context: grpc.ServicerContext) -> Iterator[Any]:
            with self._call(name, context) as caller:
                yield from answer(request, caller)

        def seen(message: Any) -> Any:
            if self.tap:
                self.tap(name, message)
            return message

        return getattr(grpc, f"{method.shape}_rpc_method_handler")(
            replies if method.shape.endswith("stream") else reply,
            request_deserializer=lambda content: seen(method.request.FromString(content)),
            response_serializer=lambda message: seen(message).SerializeToString(),
        )

    @contextmanager
    def _call(self, name: str, context: grpc.ServicerContext) -> Iterator[Caller]:
        member = None
        try:
            holder = self.service.guard.admit(context, RIGHTS[name])
            member = holder.name
            yield Caller(holder, context)
            self.calls[name, "OK"] += 1
        except grpc.RpcError:
            self.calls[name, "CANCELLED"] += 1
            context.abort(Code.CANCELLED, "The caller went away.")
        except Exception as error:
            code = next((code for kind, code in _CODES if isinstance(error, kind)), None)
            self.calls[name, (code or Code.INTERNAL).name] += 1
            if code is None:
                log_event("fault", logging.ERROR, call=name, member=member, cause=_cause(error))
                context.abort(Code.ABORTED, "The coordinator failed. Its log has the cause.")
            if code != Code.RESOURCE_EXHAUSTED:
                log_event("refused", logging.WARNING, call=name, member=member, cause=str(error))
            context.abort(code, str(error))


def _cause(error: Exception) -> str:
    if isinstance(error, RunError):
        return str(error)
    if isinstance(error, OSError):
        return describe_os_error(error)
    return f"{type(error).__name__} at {traceback.format_tb(error.__traceback__)[-1].strip()}"
