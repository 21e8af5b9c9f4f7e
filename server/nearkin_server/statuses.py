"""The one place where errors become gRPC statuses."""

import logging

from grpc import StatusCode

from nearkin.errors import InputError, NearkinError, NotFoundError, UnavailableError

_LONGEST_MESSAGE = 2000  # bytes; it travels in a header, up to three times as long

_log = logging.getLogger(__name__)


class ExhaustedError(NearkinError):
    """A queue is full, or an upload is too large."""


class JobError(NearkinError):
    """A job's failure, with the status that it had in the job's own process."""

    def __init__(self, message: str, code: int) -> None:
        super().__init__(message)
        self.code = next(status for status in StatusCode if status.value[0] == code)


_CODES = (
    (NotFoundError, StatusCode.NOT_FOUND),
    (InputError, StatusCode.INVALID_ARGUMENT),
    (ExhaustedError, StatusCode.RESOURCE_EXHAUSTED),
    (UnavailableError, StatusCode.UNAVAILABLE),
    (NearkinError, StatusCode.FAILED_PRECONDITION),  # a damaged store, a broken plugin
)


def status_of(error: Exception) -> tuple[StatusCode, str]:
    """The code and the message for the caller. An error that nobody foresaw is logged instead."""
    if not isinstance(error, NearkinError):
        _log.error("Unexpected failure", exc_info=error)
        return StatusCode.INTERNAL, "Something unexpected failed. The server's log has the cause."
    message = str(error).encode(errors="replace")[:_LONGEST_MESSAGE].decode(errors="ignore")
    if isinstance(error, JobError):
        return error.code, message
    return next(code for kind, code in _CODES if isinstance(error, kind)), message
