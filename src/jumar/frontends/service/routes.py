"""The routes under /v1."""

from typing import Annotated, Any

from fastapi import APIRouter, Header, Path, Query, Response, Security
from fastapi.responses import StreamingResponse
from fastapi.security import HTTPBearer

from jumar.core.version import __version__
from jumar.frontends.service import history as past
from jumar.frontends.service import schemas as body
from jumar.frontends.service.errors import STATUS
from jumar.frontends.service.schemas import RunView
from jumar.frontends.service.service import Service

_MOST = 10**12
Key = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        min_length=1,
        max_length=255,
        description="The same request with the same key is carried out once.",
    ),
]
_REPEATED: dict[int | str, dict[str, Any]] = {200: {"model": RunView, "description": "The key is known."}}
_STREAM: dict[int | str, dict[str, Any]] = {200: {"content": {"text/event-stream": {}}}}


def routes(service: Service) -> APIRouter:
    runner, config, view_of = service.runner, service.config, service.runner.view_of
    router = APIRouter(
        prefix="/v1",
        dependencies=[Security(HTTPBearer(auto_error=False))],  # for the document: the guards enforce it
        responses={status: {"model": body.Failure, "description": code} for code, status in STATUS.items()},
        generate_unique_id_function=lambda route: route.name,
    )

    @router.get("/service")
    async def get_service() -> body.Offer:
        model, check = config.options.model, config.options.check
        return body.Offer(
            version=__version__,
            roots=list(map(str, config.roots)),
            models=[*([model] if isinstance(model, str) else []), *config.models],
            checks=[*([check] if check else []), *config.checks],
            crews=list(config.crews),
        )

    @router.post("/runs", status_code=201, responses=_REPEATED)
    async def start_run(start: body.Start, response: Response, key: Key = None) -> RunView:
        id, new = service.start(start, key)
        response.status_code = 201 if new else 200
        return view_of(id)

    @router.get("/runs")
    async def list_runs(
        status: body.Status | None = None,
        before: str | None = None,
        limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    ) -> body.RunList:
        if before is not None:
            service.table.get(before)  # or a client would get the first page again, without end
        runs = service.table.page(status, before, limit + 1)
        return body.RunList(runs=runs[:limit], next=runs[limit - 1].id if len(runs) > limit else None)

    @router.get("/runs/{id}")
    async def get_run(id: str) -> RunView:
        return view_of(id)

    @router.get("/runs/{id}/events", response_class=StreamingResponse, responses=_STREAM, status_code=200)
    async def follow_events(
        id: str,
        after: Annotated[int, Query(ge=0, le=_MOST)] = 0,
        last_event_id: Annotated[int | None, Header(ge=0, le=_MOST)] = None,
    ) -> StreamingResponse:
        """Server-sent events, until the run is paused or has ended.

        Each of the journal's has its id, and its type as its name. `status` carries the run, and `progress`
        what is never stored; those two have no id.
        """
        service.table.get(id)
        runner.feeds.require_room()
        frames = runner.feeds.follow(id, after if last_event_id is None else last_event_id)
        return StreamingResponse(frames, media_type="text/event-stream", headers={"x-accel-buffering": "no"})

    @router.get("/runs/{id}/diff")
    async def get_diff(id: str) -> body.Diff:
        """All that the run has changed so far, over all of its turns."""
        return await past.diff(runner, service.table.get(id))

    @router.post("/runs/{id}/messages", status_code=202)
    async def send_message(id: str, message: body.Message, key: Key = None) -> RunView:
        """The model hears it at its next step. If the run has ended, it begins a new turn."""
        service.say(id, message, key)
        return view_of(id)

    @router.post("/runs/{id}/interrupt", status_code=202)
    async def interrupt_run(id: str) -> RunView:
        """End the turn, and keep what was done. An open question is withdrawn."""
        service.interrupt(id)
        return view_of(id)

    @router.post("/runs/{id}/questions/{question}/answer", status_code=202)
    async def answer_question(id: str, question: Annotated[int, Path(ge=1)], reply: body.Reply) -> RunView:
        """Each question can be answered once."""
        service.answer(id, question, reply)
        return view_of(id)

    @router.post("/runs/{id}/fork", status_code=201, responses=_REPEATED)
    async def fork_run(
        id: str, response: Response, fork: body.Fork | None = None, key: Key = None
    ) -> RunView:
        """A new run with this one's conversation and workspace. A message sets it to work."""
        forked, new = await service.fork(id, fork or body.Fork(checkpoint=None), key)
        response.status_code = 201 if new else 200
        return view_of(forked)

    @router.post("/runs/{id}/rewind")
    async def rewind_run(id: str, rewind: body.Rewind) -> body.Rewound:
        """Return a run that has ended to the state after an event."""
        return await past.rewind(runner, service.table.get(id), rewind)

    return router
