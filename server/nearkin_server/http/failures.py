"""The one place where errors become HTTP statuses. Each follows from the error's gRPC status."""

from typing import NamedTuple, Self

from grpc import StatusCode
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from nearkin_server.statuses import TooLargeError, status_of

# As google/rpc/code.proto pairs them. Any other is 500.
_STATUSES = {
    StatusCode.INVALID_ARGUMENT: 400,
    StatusCode.FAILED_PRECONDITION: 400,
    StatusCode.UNAUTHENTICATED: 401,
    StatusCode.PERMISSION_DENIED: 403,
    StatusCode.NOT_FOUND: 404,
    StatusCode.ABORTED: 409,
    StatusCode.RESOURCE_EXHAUSTED: 429,
    StatusCode.UNAVAILABLE: 503,
}


class Failure(NamedTuple):
    status: int
    code: StatusCode
    message: str

    @classmethod
    def of(cls, error: Exception) -> Self:
        code, message = status_of(error)
        if isinstance(error, TooLargeError):  # its gRPC status gives 429, which invites a retry
            return cls(413, code, message)
        return cls(_STATUSES.get(code, 500), code, message)

    @property
    def body(self) -> dict[str, dict[str, str]]:
        return {"error": {"code": self.code.name, "message": self.message}}


def as_json(request: Request, failure: Failure) -> Response:
    return JSONResponse(failure.body, failure.status)
