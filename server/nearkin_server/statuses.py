"""The server's own kinds of error, and the one place where errors become gRPC statuses."""

import logging

from grpc import StatusCode

from nearkin.errors import InputError, NearkinError, NotFoundError, UnavailableError

_LONGEST_MESSAGE = 2000  # bytes; percent-encoding in a header can triple the length

_log = logging.getLogger(__name__)


class ExhaustedError(NearkinError):
    """A request exceeds the server's capacity, as when a queue is full."""


class TooLargeError(ExhaustedError):
    """An upload or a request is over its limit."""


class UnauthenticatedError(NearkinError):
    """The caller gave no key, or a wrong one."""


class ForbiddenError(NearkinError):
    """The caller is known, and may not do this."""


class JobError(NearkinError):
    """A job's failure, with the status that it had in the job's own process."""

    def __init__(self, message: str, code: int) -> None:
        super().__init__(message)
        self.code = next(status for status in StatusCode if status.value[0] == code)


_CODES = (  # the first that fits counts, so a subclass stands before its base
    (NotFoundError, StatusCode.NOT_FOUND),
    (InputError, StatusCode.INVALID_ARGUMENT),
    (ExhaustedError, StatusCode.RESOURCE_EXHAUSTED),
    (UnavailableError, StatusCode.UNAVAILABLE),
    (UnauthenticatedError, StatusCode.UNAUTHENTICATED),
    (ForbiddenError, StatusCode.PERMISSION_DENIED),
    (NearkinError, StatusCode.FAILED_PRECONDITION),  # a damaged store, a broken plugin
)


def status_of(error: Exception) -> tuple[StatusCode, str]:
    """The status code and message for the caller. An unexpected error is logged, and not shown."""
    if not isinstance(error, NearkinError):
        _log.error("Unexpected failure", exc_info=error)
        return StatusCode.INTERNAL, "Something unexpected failed. The server's log has the cause."
    message = str(error).encode(errors="replace")[:_LONGEST_MESSAGE].decode(errors="ignore")
    return code_of(error), message


def code_of(error: Exception) -> StatusCode:
    if isinstance(error, JobError):
        return error.code
    return next((code for kind, code in _CODES if isinstance(error, kind)), StatusCode.INTERNAL)
