"""The web application: routes, guards, errors, and the review page."""

from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from jumar.checkpoints.stores import SessionBusy
from jumar.core.version import __version__
from jumar.frontends.service.errors import STATUS, Refusal
from jumar.frontends.service.guards import Guards
from jumar.frontends.service.page import mount
from jumar.frontends.service.routes import routes
from jumar.frontends.service.service import Service
from jumar.util.errors import JumarError, UsageError
from jumar.util.text import shorten

_SEE = "GET /v1/openapi.json describes the routes and their fields."


def make_app(service: Service) -> FastAPI:
    # FastAPI's own pages of documentation load scripts from other hosts.
    app = FastAPI(
        title="jumar",
        version=__version__,
        openapi_url="/v1/openapi.json",
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
    )
    app.add_middleware(Guards, config=service.config)
    for kind in (JumarError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _respond)
    app.include_router(routes(service))
    mount(app)
    return app


async def _respond(_: Request, error: Exception) -> Response:
    return _as_refusal(error).response()


def _as_refusal(error: Exception) -> Refusal:
    match error:
        case Refusal():
            return error
        case SessionBusy():
            return Refusal("conflict", str(error))
        case UsageError():
            return Refusal("invalid", str(error))
        case RequestValidationError():
            return Refusal("invalid", shorten(" ".join(map(_explained, error.errors()[:5])), 1000))
        case HTTPException():
            code = next((code for code, status in STATUS.items() if status == error.status_code), None)
            return Refusal(code or "bad_request", f"{error.detail}. {_SEE}", dict(error.headers or {}))
        case JumarError():
            return Refusal("unavailable", str(error))
    return Refusal("unavailable", f"Unexpected {type(error).__name__}. The service's stderr says where.")


def _explained(fault: Mapping[str, Any]) -> str:
    """Pydantic's words are for those who know the model's code."""
    place, context = fault["loc"], fault.get("ctx", {})
    name = ".".join(map(str, place[1:]))
    match fault["type"]:
        case "json_invalid":
            return f"The body is not JSON: {context['error']} at character {name}."
        case _ if not name:
            return "Send a JSON object as the body, with the header Content-Type: application/json."
        case "extra_forbidden":
            return f"There is no field `{name}`. {_SEE}"
        case "string_pattern_mismatch":
            return f"`{name}` " + ("has a NUL character." if "\0" in fault["input"] else "is blank.")
    return f"`{name}`: {fault['msg']}."
