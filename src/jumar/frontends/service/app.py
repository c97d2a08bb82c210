"""The FastAPI application: routes, guards, error responses and the review page."""

from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from starlette.exceptions import HTTPException

from jumar.checkpoints.stores import SessionBusy
from jumar.core.version import __version__
from jumar.frontends.page.document import build_page
from jumar.frontends.service.errors import HTTP_STATUS, ApiError
from jumar.frontends.service.guards import RequestGuards
from jumar.frontends.service.routes import make_router
from jumar.frontends.service.run_service import RunService
from jumar.util.errors import JumarError, UsageError
from jumar.util.text import shorten

_SEE_DOCS = "GET /v1/openapi.json describes the routes and their fields."


def make_app(service: RunService) -> FastAPI:
    # FastAPI's documentation pages are off because they load scripts from other hosts.
    app = FastAPI(
        title="jumar",
        version=__version__,
        openapi_url="/v1/openapi.json",
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
    )
    app.add_middleware(RequestGuards, config=service.config)
    for kind in (JumarError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _error_response)
    app.include_router(make_router(service))
    _add_review_page(app)
    return app


def _add_review_page(app: FastAPI) -> None:
    """Serve the review page at /. It holds no data: its script calls the API with the user's token."""
    page = build_page()
    headers = {
        "content-security-policy": f"{page.policy}; frame-ancestors 'none'",
        "cross-origin-opener-policy": "same-origin",
    }

    @app.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
    async def review_page() -> HTMLResponse:
        return HTMLResponse(page.html, headers=headers)


async def _error_response(_: Request, error: Exception) -> Response:
    return _as_api_error(error).response()


def _as_api_error(error: Exception) -> ApiError:
    match error:
        case ApiError():
            return error
        case SessionBusy():
            return ApiError("conflict", str(error))
        case UsageError():
            return ApiError("invalid", str(error))
        case RequestValidationError():
            return ApiError("invalid", shorten(" ".join(map(_reword, error.errors()[:5])), 1000))
        case HTTPException():
            code = next((code for code, status in HTTP_STATUS.items() if status == error.status_code), None)
            return ApiError(code or "bad_request", f"{error.detail}. {_SEE_DOCS}", dict(error.headers or {}))
        case JumarError():
            return ApiError("unavailable", str(error))
    return ApiError("unavailable", f"Unexpected {type(error).__name__}. See the service's stderr.")


def _reword(error: Mapping[str, Any]) -> str:
    """Reword one Pydantic error for a client, who has not seen the model's source."""
    location, context = error["loc"], error.get("ctx", {})
    name = ".".join(map(str, location[1:]))
    match error["type"]:
        case "json_invalid":
            return f"The body is not JSON: {context['error']} at character {name}."
        case _ if not name:
            return "Send a JSON object as the body, with the header Content-Type: application/json."
        case "extra_forbidden":
            return f"There is no field `{name}`. {_SEE_DOCS}"
        case "string_pattern_mismatch":
            return f"`{name}` " + ("has a NUL character." if "\0" in error["input"] else "is blank.")
    return f"`{name}`: {error['msg']}."
