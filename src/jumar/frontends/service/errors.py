"""The service's error responses."""

from starlette.responses import JSONResponse

from jumar.frontends.service.schemas import ErrorCode
from jumar.util.errors import UsageError
from jumar.util.text import replace_surrogates

HTTP_STATUS: dict[ErrorCode, int] = {
    "bad_request": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "conflict": 409,
    "too_large": 413,
    "invalid": 422,
    "too_many": 429,
    "unavailable": 503,
}


class ApiError(UsageError):
    """A rejected request. Its code decides the HTTP status."""

    def __init__(self, code: ErrorCode, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.code, self.headers = code, headers

    def response(self) -> JSONResponse:
        body = {"error": {"code": self.code, "message": replace_surrogates(str(self))}}
        return JSONResponse(body, HTTP_STATUS[self.code], self.headers)
